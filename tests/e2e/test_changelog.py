"""The upgrade steps do what they say."""

import hashlib
import re
from pathlib import Path

import pytest
import yaml

import benchmark
from tests.support.harness import ROOT

IDS_OF_0_2_0 = {
    "smoke": "dc7a70430bc071f5",
    "demo": "521a7c2976922fd4",
    "laptop": "ec5cd94b8a97b677",
    "gpu": "0609d868c346c0ec",
    "paper": "f4a9354aa624376b",
}
"""Worked out by that version, with no settings but the precision."""
IDS_UNDER_T5S_RECIPE = {
    "smoke": "914cd5b878d23110",
    "demo": "08d88843063a5fc1",
    "laptop": "39eca18d66d572a7",
    "gpu": "8a7cc98f01fc9dfb",
    "paper": "eed36f10535dac3b",
}
"""Worked out by the last commit before pretrained models had defaults of their own."""
CHANGELOG = (ROOT / "CHANGELOG.md").read_text()
DEFAULTS, SCALES, FOR_A_PRETRAINED_ARM = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", CHANGELOG, re.S))


@pytest.mark.parametrize("scale", IDS_OF_0_2_0)
def test_the_old_scales_come_back_with_their_step_ids(scale, tmp_path, monkeypatch):
    monkeypatch.delenv("BENCHMARK_DATA", raising=False)
    experiment = {
        "scale": scale,
        "seeds": 1,
        "settings": {"precision": "fp32"} | DEFAULTS["settings"],
        "arms": {"a": {}, "b": {"pretrain": None}},
    }
    ids = benchmark.plan(experiment | SCALES, workspace=tmp_path)["id"]  # with no checks, so they are final
    assert hashed(ids) == IDS_OF_0_2_0[scale]


@pytest.mark.parametrize("scale", IDS_UNDER_T5S_RECIPE)
def test_a_pretrained_models_old_recipe_comes_back_with_its_step_ids(scale, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kept = dict(FOR_A_PRETRAINED_ARM)
    if row := re.search(rf"^\| `{scale}` \| (\d+) \| (\d+) \|$", CHANGELOG, re.M):
        kept |= {"finetune.budget.steps": int(row[1]), "finetune.batch_size": int(row[2])}
    assert pretrained_ids(scale, kept) == IDS_UNDER_T5S_RECIPE[scale] != pretrained_ids(scale, {})


def pretrained_ids(scale, settings):
    """Planning only hashes a T5's files."""
    Path("t5").mkdir(exist_ok=True)
    for name, text in {"config.json": '{"model_type": "t5"}', "model.safetensors": "", "tokenizer.json": "{}"}.items():
        Path("t5", name).write_text(text)
    Path("rows.csv").write_text("a,b\n" + "".join(f"{row},x\n" for row in range(20)))
    tasks = ["sentiment", {"name": "own", "train": "rows.csv", "input": "{a}", "target": "{b}"}]
    shared = {"precision": "fp32", "model.pretrained": "t5", "tasks": tasks}
    arms = {method: settings | {"finetune.method": method} for method in ("full", "lora", "adapters")}
    return hashed(benchmark.plan({"scale": scale, "seeds": 1, "settings": shared, "arms": arms})["id"])


def hashed(ids):
    return hashlib.sha256(" ".join(sorted(ids)).encode()).hexdigest()[:16]

"""The upgrade steps do what they say."""

import hashlib
import re

import pytest
import yaml

import benchmark
from tests.harness import ROOT

IDS_OF_0_2_0 = {"demo": "c1186c0682c85055", "laptop": "92c02e25563ff25f", "gpu": "0609d868c346c0ec"}
"""Worked out by that version, with no settings but the precision."""


@pytest.mark.parametrize("scale", IDS_OF_0_2_0)
def test_the_old_scales_come_back_with_their_step_ids(scale, tmp_path, monkeypatch):
    monkeypatch.delenv("BENCHMARK_DATA", raising=False)
    (upgrade,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "CHANGELOG.md").read_text(), re.S)
    experiment = {
        "scale": scale,
        "seeds": 1,
        "settings": {"precision": "fp32"},
        "arms": {"a": {}, "b": {"pretrain": None}},
    }
    steps = benchmark.plan(experiment | yaml.safe_load(upgrade), workspace=tmp_path)
    ids = steps[~steps["label"].str.contains("ending|multi30k_de_en")]["id"]  # these two lost the rows that leaked
    assert hashlib.sha256(" ".join(sorted(ids)).encode()).hexdigest()[:16] == IDS_OF_0_2_0[scale]

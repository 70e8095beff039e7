"""`model.pretrained`, from the file to the scores."""

import json
import re

import pytest

from benchmark import InputError
from benchmark.settings.sections import Budget
from benchmark.steps.prepare.tokenizer import CopiedTokenizerSpec
from benchmark.sweep.sweep import open_sweep
from tests.support.harness import ROOT
from tests.support.t5_models import T5_SMALL, cached_or_skip, tiny_t5

FULL, LORA = 3e-4, 3e-3  # for a T5, as docs/pretrained_models.md has them
UNTRAINED = {"pretrain": None, "finetune": None}


@pytest.fixture
def plan(project, tmp_path):
    for name, heads in {"one": 4, "another": 2}.items():
        tiny_t5(num_heads=heads).save_pretrained(tmp_path / name)
        (tmp_path / name / "tokenizer.json").write_text("{}")  # planning only hashes it

    def plan(arm, **keys):
        return open_sweep({"scale": "demo", "seeds": 2, "arms": {"it": arm}} | keys).plans["it"]

    return plan


def test_a_pretrained_model_replaces_the_scales_sizes_tokenizer_and_rates(plan):
    found = plan({"model": {"pretrained": "one", "dropout": 0.2}, "pretrain": {}})
    model, finetune = found.arm.settings.model, found.arm.settings.finetune
    assert (model.d_model, model.encoder_depth, model.decoder_depth, model.dropout) == (32, 3, 2, 0.2)
    assert (finetune.optimizer.name, finetune.optimizer.lr, finetune.input_length) == ("adamw", FULL, 512)
    pretrain = found.runs[0].training()["pretrain"]
    assert pretrain.inputs["start"].spec.action == "released"
    assert isinstance(pretrain.inputs["tokenizer"].spec, CopiedTokenizerSpec)


@pytest.mark.parametrize("where", ["settings", "set"])
def test_an_arm_that_declines_the_pretrained_model_has_the_scales(plan, where):
    experiment, named = {"seeds": 2, "arms": {"it": {"model.pretrained": None}}}, {"model.pretrained": "one"}
    sweep = open_sweep(experiment, set=named) if where == "set" else open_sweep(experiment | {"settings": named})
    assert sweep.runs()[0].fingerprint == plan({}).runs[0].fingerprint


def test_untrained_weights_are_scored_once_for_all_seeds_and_known_by_their_content(plan, tmp_path):
    first, second = plan(UNTRAINED | {"model.pretrained": "one"}).runs
    assert (first.fingerprint, first.training()) == (second.fingerprint, {})
    (tmp_path / "one").rename(tmp_path / "moved")
    assert plan(UNTRAINED | {"model.pretrained": "moved"}).runs[0].fingerprint == first.fingerprint
    assert plan(UNTRAINED | {"model.pretrained": "another"}).runs[0].fingerprint != first.fingerprint


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({"model.d_ff": 8}, "model.d_ff cannot be set, because model.pretrained"),
        ({"tokenizer.kind": "bytes"}, "tokenizer.kind cannot be set"),
        ({"pretrain": {"input_length": 512, "objective.rate": 0.5}}, "has 100 sentinels, and replace_spans needs 156"),
    ],
)
def test_what_a_pretrained_model_cannot_do_is_refused(plan, arm, message):
    with pytest.raises(InputError, match=re.escape(message)):
        plan(arm, settings={"model.pretrained": "one"})


@pytest.mark.slow
def test_t5_small_gives_the_scores_that_it_gives_in_transformers(project):
    if not (data := ROOT.parent / "shared/data").is_dir():
        pytest.skip("needs ../shared/data")
    cached_or_skip(T5_SMALL)
    settings = UNTRAINED | {"model.pretrained": T5_SMALL, "evaluate.limit": None, "tasks": ["mrpc"]}
    experiment = {"scale": "smoke", "seeds": 1, "settings": settings, "arms": {"released": {}}}
    (project.folder / "tiny.yaml").write_text(json.dumps(experiment))
    project.command("run", "tiny.yaml", "--data-dir", data, "--workers", 1)
    scores = {(row["task"], row["metric"]): float(row["value"]) for row in project.results()}
    expected = {("mrpc", "accuracy"): 80.88, ("mrpc", "f1"): 86.78}
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=0.3)


def test_a_pretrained_model_keeps_the_budgets_that_the_scale_gives_its_tasks(plan):
    arm = plan({"model.pretrained": "one", "pretrain": {}}).arm
    stages = [arm.settings_for(task).finetune for task in arm.tasks]
    assert {(stage.budget.steps, stage.optimizer.lr) for stage in stages} == {(48, FULL)}
    assert arm.settings.pretrain.length_warmup == 0


@pytest.mark.parametrize(
    ("arm", "keys", "pretrains"),
    [
        ({"finetune.method": "lora"}, {}, False),
        ({"pretrain": {}}, {}, True),
        ({"pretrain.corpus": "snippets"}, {}, True),
        ({}, {"settings": {"pretrain.budget.steps": 5}}, True),
        ({}, {"settings": {"pretrain": None, "pretrain.budget.steps": 5}}, False),
    ],
)
def test_it_is_pre_trained_further_only_if_asked(plan, arm, keys, pretrains):
    assert ("pretrain" in plan({"model.pretrained": "one"} | arm, **keys).runs[0].training()) == pretrains


def test_a_pretrained_baseline_leaves_the_other_arms_the_corpuss_tokenizer(plan):
    def fingerprint(baseline):
        return plan({}, arms={"first": baseline, "it": {"pretrain": None}}).runs[0].fingerprint

    assert fingerprint({"model.pretrained": "one"}) == fingerprint({})


@pytest.mark.parametrize(
    ("shared", "arm", "expected"),
    [
        ({}, {"finetune.method": "lora"}, ("adamw", LORA)),
        ({}, {"for_task.gap.finetune.method": "lora"}, ("adamw", LORA)),
        ({"finetune.optimizer.lr": {"times": 2}}, {"finetune.method": "lora"}, ("adamw", 2 * LORA)),
        ({"finetune.optimizer.lr": 0.5}, {"finetune.method": "lora"}, ("adamw", 0.5)),
        ({}, {"finetune.optimizer": "adafactor"}, ("adafactor", 0.001)),
    ],
)
def test_the_rate_follows_the_method_unless_it_is_set(plan, shared, arm, expected):
    found = plan({"model.pretrained": "one"} | arm, settings=shared).arm
    optimizer = found.settings_for(found.tasks[-1]).finetune.optimizer
    assert (optimizer.name, optimizer.lr) == expected


def test_a_model_twice_as_wide_as_those_searched_gets_half_the_rate(plan, tmp_path):
    config = tmp_path / "one/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"d_model": 1536}))
    assert plan({"model.pretrained": "one"}).arm.settings.finetune.optimizer.lr == FULL / 2


@pytest.mark.parametrize(
    ("arm", "expected"),
    [({}, Budget(epochs=3, min_steps=100)), ({"finetune.budget.epochs": 1}, Budget(epochs=1))],
)
def test_a_task_of_ones_own_is_trained_for_epochs(plan, arm, expected):
    own = {"name": "Own", "train": "project/train.jsonl", "input": "{text}", "target": "{reversed}"}
    found = plan({"model.pretrained": "one"} | arm, settings={"tasks": [own, "gap"]}).arm
    mine, catalogues = (found.settings_for(task).finetune for task in found.tasks)
    assert (mine.budget, mine.batch_size, catalogues.batch_size) == (expected, 16, 24)

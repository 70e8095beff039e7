import re

import pytest

from benchmark import InputError
from benchmark.experiment.series import series
from benchmark.sweep.opening import open_sweep

pytestmark = pytest.mark.usefixtures("project")

GLUE = ["cola", "sst2", "mrpc", "stsb", "qqp", "mnli", "qnli", "rte"]
SUPER_GLUE = ["boolq", "cb", "copa", "multirc", "record", "superglue_rte", "wic", "wsc"]


def planned(arm, tasks=("glue", "super_glue", "squad"), seeds=1, **keys):
    experiment = {"scale": "smoke", "seeds": seeds, "settings": {"tasks": list(tasks)}, "arms": {"base": {}, "it": arm}}
    return open_sweep(experiment | keys).plans["it"].runs


def names(step, kind="examples"):
    return [re.match(r"tokenize (\w+)", each.label)[1] for each in series(step.inputs, kind)]


def parts(step, kind):
    return {each.recipe.spec["part"] for each in series(step.inputs, kind)}


def test_a_benchmark_is_one_fine_tuning_and_each_member_chooses_its_checkpoint():
    (run,) = planned({"finetune.selection": "validation"})
    assert list(run.training()) == ["pretrain", "finetune/glue", "finetune/super_glue", "finetune/squad"]
    step = run.training()["finetune/glue"]
    assert (names(step), names(step, "judged")) == (GLUE, [*GLUE[:6], "mnli", *GLUE[6:]])
    sets = run.predictions(run.arm.tasks[0]).recipe.spec["sets"]
    assert [(each["name"], each["judge"]) for each in sets[4:8]] == [
        ("qqp", 4),
        ("mnli/matched", 5),
        ("mnli/mismatched", 5),
        ("qnli", 6),
    ]


def test_rte_counts_once_among_all_tasks():
    step = planned({"pretrain.mixture.tasks": "All"})[0].training()["pretrain"]
    shares = {name: task.get("share", 1) for name, task in zip(names(step), step.recipe.spec["tasks"], strict=True)}
    assert shares == dict.fromkeys([*GLUE, *SUPER_GLUE, "squad"], 1) | {"rte": 0.5, "superglue_rte": 0.5}


def test_leaving_a_task_out_leaves_out_its_rows_under_any_name():
    stages = planned({"pretrain.mixture.tasks": "others"})[0].training()
    assert names(stages["pretrain/glue"]) == [*SUPER_GLUE[:5], *SUPER_GLUE[6:], "squad"]
    assert names(stages["pretrain/squad"]) == GLUE + SUPER_GLUE
    assert stages["finetune/glue"].inputs["start"].id == stages["pretrain/glue"].id


def test_a_task_that_is_left_out_of_fine_tuning_does_not_choose_the_checkpoint():
    (run,) = planned({"finetune.mixture.tasks": ["mnli", "cola"]}, tasks=["rte", "cola"])
    first, second = (run.training()[f"finetune/{name}"] for name in ("rte", "cola"))
    assert (first.id, names(first), names(first, "judged")) == (second.id, ["mnli", "cola"], ["mnli", "cola"])
    assert [run.predictions(task).recipe.spec["sets"][0]["judge"] for task in run.scores] == [None, 1]


def test_no_stage_trains_on_what_chooses_the_checkpoint():
    pretrain, finetune = planned({"pretrain.mixture.tasks": "all"}, ["sst2"])[0].training().values()
    assert (parts(pretrain, "examples"), parts(finetune, "examples")) == ({"rest"}, {"rest"})
    assert (parts(pretrain, "judged"), parts(finetune, "judged")) == (set(), {"held_out"})


def test_a_tuning_trial_never_reads_validation_data():
    tune = {"space": {"finetune.optimizer.lr": [0.001, 0.002]}}
    settings = {"tasks": ["sst2"], "finetune.selection": "validation"}
    sweep = open_sweep({"scale": "smoke", "settings": settings, "arms": {"it": {}}, "tune": tune})
    trials = [step for step in sweep.steps() if "(trial)" in step.label]
    assert trials
    assert not [source for step in trials for source in step.inputs.values() if "validation" in source.label]


@pytest.mark.parametrize(("start", "pretrainings"), [("pretrain", 3), ("finetune", 1)])
def test_an_ensemble_reuses_the_single_model_and_shares_no_member_between_seeds(start, pretrainings):
    runs = planned({"ensemble": {"members": 3, "from": start}}, ["sst2"], seeds=2)
    steps = [{step.id for step in run.training().values()} for run in runs]
    assert [len(each) for each in steps] == [3 + pretrainings] * 2
    assert not steps[0] & steps[1]
    assert {step.id for step in planned({}, ["sst2"], seeds=2)[1].training().values()} < steps[1]


def test_an_objective_gets_the_sentinels_that_it_needs():
    long = {"pretrain.input_length": 512, "pretrain.objective": {"name": "span_corruption", "rate": 0.5}}
    (run,) = planned(long, ["sst2"])
    steps = [*run.training().values(), run.predictions(run.arm.tasks[0])]
    assert [step.recipe.spec["sentinels"] for step in steps] == [128] * 3


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({"pretrain.mixture.tasks": "squat"}, 'unknown task "squat". Did you mean "squad"'),
        ({"pretrain.mixture.tasks": []}, "pretrain.mixture.tasks is empty"),
        ({"pretrain.mixture.tasks": "others"}, 'without "sst2", no task is left'),
        ({"pretrain.mixture.corpus": False}, "nothing to train on"),
        ({"pretrain.mixture": {"tasks": "all", "rule": "equal", "temperature": 2}}, "equal rates have no temperature"),
        ({"pretrain": {"repeats": 2, "corpus.tokens": 100}}, "takes 1,240 tokens, but 100 are read"),
        ({"pretrain.repeats": 81}, "the budget has only 80 examples"),
        ({"ensemble": {"members": 2, "from": "finetune"}, "finetune": None}, "no training in which its members could"),
        ({"pretrain.objective": {"name": "span_corruption", "rate": 0.75, "mean_span": 1}}, "clean tokens to part"),
    ],
)
def test_what_cannot_work_is_refused_at_plan(arm, message):
    with pytest.raises(InputError, match=re.escape(message)):
        planned(arm, ["sst2"])


def test_flops_cannot_be_matched_to_a_stage_that_the_baseline_lacks():
    with pytest.raises(InputError, match='"base", has pretrain: null'):
        planned({}, arms={"base": {"pretrain": None}, "it": {"pretrain.budget.flops": "baseline"}})

import pytest

from benchmark import InputError

GRID = """
    settings: {model.d_ff: 10}
    grid:
      size: {small: {}, wide: {model.d_ff: 20}}
      pretrain.objective: [lm, {name: bert_style, rate: 0.3}]
"""


def summary(by_name):
    return [(name, s.model.d_ff, s.pretrain and s.pretrain.objective.name) for name, s in by_name.items()]


def test_a_grid_is_the_product_of_its_axes_and_its_first_cell_is_the_baseline(load, settings_of):
    assert summary(settings_of(GRID)) == [
        ("small/lm", 10, "lm"),
        ("small/bert_style rate=0.3", 10, "bert_style"),
        ("wide/lm", 20, "lm"),
        ("wide/bert_style rate=0.3", 20, "bert_style"),
    ]
    assert load(GRID).baseline == "small/lm"


def test_arms_patch_a_cell_or_stand_beside_the_grid(settings_of):
    found = summary(settings_of(GRID + "    arms: {scratch: {pretrain: null}, wide/lm: {model.d_ff: {times: 2}}}"))
    assert found[2:] == [("wide/lm", 40, "lm"), ("wide/bert_style rate=0.3", 20, "bert_style"), ("scratch", 10, None)]


@pytest.mark.parametrize("order", [1, -1])
def test_the_order_of_axes_changes_only_the_names(settings_of, order):
    axes = [
        "finetune.optimizer.lr: [0.5]",
        "finetune.optimizer: [adamw]",
        "depth: {half: {model.layers: {times: 0.5}}}",
        "model.layers: [8]",
    ]
    (settings,) = settings_of(f"grid: {{{', '.join(axes[::order])}}}").values()
    optimizer = settings.finetune.optimizer
    assert (optimizer.name, optimizer.lr, settings.model.layers) == ("adamw", 0.5, 4)


def test_levels_keep_their_spelling(load):
    experiment = load("baseline: null\ngrid: {finetune.train_limit: [1_000, 1e2, null]}")
    limits = {arm.name: arm.settings.finetune.train_limit for arm in experiment.arms}
    assert (limits, experiment.baseline) == ({"1_000": 1000, "1e2": 100, "null": None}, "null")


def test_a_level_that_turns_a_stage_off_wins_over_another_axis(settings_of):
    cells = settings_of("grid: {start: {scratch: {pretrain: null}}, pretrain.objective: [lm]}")
    assert cells["scratch/lm"].pretrain is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("grid: {model.d_ff: [8, 16], size: {wide: {model.d_ff: 32}}}", 'model.d_ff clashes with axis "model.d_ff"'),
        ("grid: {finetune.budget.steps: [1], finetune.budget.epochs: [1]}", "clashes with"),
        ("grid: {model.layers: [1, 2], model.encoder_layers: [1, 1]}", 'the level "1" is listed twice'),
        ("grid: {model.d_ff: []}", "an axis needs levels"),
        ("grid: {model.dff: [8]}", 'Did you mean "model.d_ff"?'),
        ("grid: {model: {d_ff: [8, 16]}}", 'Write the axis as "model.d_ff"'),
        ("grid: {a: {x: {}, x/y: {}}, b: {y/z: {}, z: {}}}", "two cells get the same name"),
        ("grid: {a: {small: {}}, b: {lm: {}}}\narms: {smal/lm: {}}", 'no cell "smal/lm". Did you mean "small/lm"?'),
        ("grid: {evaluate.split: [validation, test]}", "all arms are scored on one split"),
        ("grid: {" + ", ".join(f"{axis}: {{a: , b: }}" for axis in range(40)) + "}", "the limit is 100,000 runs"),
    ],
)
def test_a_grid_that_would_mislead_is_refused(load, text, message):
    with pytest.raises(InputError, match=r"^e\.yaml:\d") as raised:
        load(text)
    assert message in str(raised.value)


LADDER = """
    settings: {model.d_ff: 10, pretrain.budget: {flops: baseline}}
    ladder:
      short: {finetune.budget.steps: 4}
      long: {finetune.budget.steps: 16}
    baseline: plain
    arms: {double: {finetune.budget.steps: {times: 2}}, plain: {}}
"""


def baselines(experiment):
    return {arm.name: experiment.written_baseline(arm).name for arm in experiment.arms}


def test_compare_within_gives_each_level_its_own_baseline(load):
    found = baselines(load(GRID + "    compare_within: Size\n    arms: {scratch: {pretrain: null}}"))
    assert list(found.values()) == ["small/lm", "small/lm", "wide/lm", "wide/lm", "small/lm"]


def test_a_ladder_puts_every_arm_on_every_rung(load):
    experiment = load(LADDER)
    assert {arm.name: arm.settings.finetune.budget.steps for arm in experiment.arms} == {
        "short/double": 8,
        "short/plain": 4,
        "long/double": 32,
        "long/plain": 16,
    }
    assert list(baselines(experiment).values()) == ["short/plain"] * 2 + ["long/plain"] * 2
    assert [arm.settings.pretrain.budget.flops for arm in experiment.arms] == ["baseline", None] * 2


def test_flags_can_name_an_arm_on_all_rungs(load):
    assert [arm.name for arm in load(LADDER, arms="plain,long/double").arms] == [
        "short/plain",
        "long/double",
        "long/plain",
    ]
    assert load(LADDER, baseline="double").baseline == "short/double"


def test_a_ladder_can_be_a_list_of_values_over_a_grid(load):
    found = baselines(load(GRID + "    compare_within: size\n    ladder: {pretrain.budget.steps: [4, 16]}"))
    assert (len(found), found["16/wide/bert_style rate=0.3"]) == (8, "16/wide/lm")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("compare_within: sise", 'Did you mean "size"'),
        ("compare_within: [size, pretrain.objective]", "its own baseline"),
        ("compare_within: size\n    baseline: x\n    arms: {x: {}}", "must be a cell of the grid"),
        ("ladder: {only: {}}", "two rungs or more"),
        ("ladder: {model.d_ff: [4, 16]}", "clashes with the ladder"),
        ("ladder: {a/b: {}, c: {}}", "Rename it"),
    ],
)
def test_a_layout_that_cannot_hold_is_refused(load, lines, message):
    with pytest.raises(InputError, match=message):
        load(f"{GRID}    {lines}")

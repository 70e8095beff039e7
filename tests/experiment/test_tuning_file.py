"""A search must leave what an arm sets in place."""

import pytest

from benchmark.errors import InputError

OWN_TASK = "tasks: [{name: sentiment, settings: {finetune.budget.epochs: 2}}]"


def experiment(arm, space, shared=""):
    return f"settings: {{{shared}}}\narms:\n  base: {{}}\n  mine: {{{arm}}}\ntune:\n  space: {{{space}}}\n"


@pytest.mark.parametrize(
    ("arm", "space", "lost"),
    [
        ("finetune.budget.epochs: 50", "finetune.budget.steps: [2, 4]", "finetune.budget.epochs"),
        ("pretrain.budget.tokens: 5000", "pretrain.budget.steps: {low: 2, high: 9}", "pretrain.budget.tokens"),
        ("pretrain.budget: {times: 2}", "pretrain.budget.tokens: [1000, 2000]", "pretrain.budget.steps"),
        ("finetune.optimizer.lr: 0.1", "finetune.optimizer.name: [adafactor, adamw]", "finetune.optimizer.lr"),
        ("model.encoder_layers: 1", "model.layers: [2, 3]", "model.encoder_layers"),
        ("model.decoder_layers: {times: 2}", "model.layers: [2, 3]", "model.decoder_layers"),
        ("model.layers: 1", "model.decoder_layers: [2, 3]", "model.layers"),
        (OWN_TASK, "finetune.budget.steps: [2, 4]", "finetune.budget.epochs"),
    ],
)
def test_a_search_that_would_overrule_an_arm_is_refused_with_both_places(load, arm, space, lost):
    searched = space.partition(":")[0]
    with pytest.raises(InputError, match=rf'e\.yaml:4.*"{lost}" would be overruled by "{searched}".*e\.yaml:6.*Remove'):
        load(experiment(arm, space))


@pytest.mark.parametrize("arm", ["pretrain.budget.steps: 5", "pretrain.budget: {times: 2}"])
def test_an_arm_cannot_set_the_searched_key_itself(load, arm):
    with pytest.raises(InputError, match=r'e\.yaml:4.*"pretrain.budget.steps" is also searched'):
        load(experiment(arm, "pretrain.budget.steps: [2, 4]"))


def test_a_searched_name_may_not_drop_an_arms_rate_on_a_single_task(load):
    shared = (
        "finetune.optimizer.name: adafactor, tasks: [{name: sentiment, settings: {finetune.optimizer.name: adamw}}]"
    )
    with pytest.raises(InputError, match="overruled"):
        load(experiment("finetune.optimizer.lr: 0.1", "finetune.optimizer.name: [adafactor]", shared))


def test_a_level_of_a_grid_is_protected_too(load):
    with pytest.raises(InputError, match="overruled"):
        load("grid: {finetune.budget.epochs: [1, 50]}\ntune: {space: {finetune.budget.steps: [2, 4]}}")


@pytest.mark.parametrize(
    ("arm", "space", "shared"),
    [
        ("finetune.optimizer.name: adamw", "finetune.optimizer.lr: [0.1, 0.2]", ""),
        ("pretrain.budget.steps: 5", "finetune.budget.steps: [2, 4]", "finetune.budget.epochs: 2"),
        ("model.encoder_layers: 1", "model.decoder_layers: [2, 3]", "model.layers: 2"),
        ("pretrain: null", "pretrain.budget.steps: [2, 4], finetune.budget.steps: [2, 4]", OWN_TASK),
    ],
)
def test_a_search_may_replace_shared_settings_and_stand_beside_an_arms(load, arm, space, shared):
    assert load(experiment(arm, space, shared)).tuning.space

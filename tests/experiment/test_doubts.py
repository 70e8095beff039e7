import pytest

from benchmark.experiment.doubts import doubts
from benchmark.sweep.opening import open_sweep
from tests.harness import TINY_ARMS, TINY_SETTINGS

(TASK,) = TINY_SETTINGS["tasks"]


@pytest.mark.parametrize(
    ("settings", "arms", "doubt"),
    [
        ({}, {"a": {}, "b": {"model.layers": {"times": 0.5}}, "c": {"model.layers": 2}}, "share their runs: a, b."),
        ({"tasks": [TASK | {"validation": "train.jsonl"}]}, TINY_ARMS, "is also in its training data"),
        ({"pretrain.corpus": "validation.jsonl"}, TINY_ARMS, "is also in the corpus"),
        ({}, {"a": {}, "b": {"tokenizer.kind": "bpe"}}, "nll counts by token"),
    ],
)
def test_a_table_that_would_mislead_is_warned_of_once(project, settings, arms, doubt):
    project.write(settings, arms=arms)
    (found,) = doubts(open_sweep(project.folder / "tiny.yaml").runs())
    assert doubt in found

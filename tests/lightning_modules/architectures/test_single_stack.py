import numpy as np
import pytest
import torch

from lightning_modules import Pair

EXAMPLE = Pair(np.array([21, 22, 23]), np.array([31, 32]))


@pytest.mark.parametrize("architecture", ["decoder_only", "prefix_lm"])
def test_one_stack_is_fed_as_in_t5(architecture, tiny_model):
    batch = tiny_model(architecture).collate([EXAMPLE])
    assert batch.fed_M.tolist() == [0, 21, 22, 23, 1, 31, 32]
    assert batch.in_prefix_M.tolist() == [1, 1, 1, 1, 1, 0, 0]
    assert batch.predicting_N.tolist() == [4, 5, 6]
    assert batch.labels_N.tolist() == [31, 32, 1]


def test_plain_language_modelling_is_fed_no_end_of_inputs(tiny_model):
    batch = tiny_model("decoder_only").collate([Pair(EXAMPLE.inputs[:0], EXAMPLE.targets)])
    assert (batch.fed_M.tolist(), batch.predicting_N.tolist()) == ([0, 31, 32], [0, 1, 2])


@pytest.mark.parametrize(
    ("architecture", "seen"), [("decoder_only", [1, 2, 3, 4, 5, 6, 7]), ("prefix_lm", [5, 5, 5, 5, 5, 6, 7])]
)
def test_how_many_tokens_each_position_sees(architecture, seen, tiny_model):
    model = tiny_model(architecture)
    batch = model.collate([EXAMPLE])._replace(predicting_N=torch.arange(7))
    others = [batch._replace(fed_M=batch.fed_M.index_fill(0, position, 50)) for position in torch.arange(7)]
    sees = torch.stack([(model(other) != model(batch)).any(dim=1) for other in others], dim=1)
    assert sees.tolist() == [[key < count for key in range(7)] for count in seen]


@pytest.mark.parametrize(
    ("architecture", "buckets"), [("decoder_only", [*range(7)]), ("prefix_lm", [*range(7), 17, 18, 19, 20])]
)
def test_only_the_prefix_lm_tells_later_positions_apart(architecture, buckets, tiny_model):
    model = tiny_model(architecture)
    model.loss(model.collate([EXAMPLE]))[0].backward()
    assert model.decoder.positions.table.weight.grad.any(dim=1).nonzero().flatten().tolist() == buckets

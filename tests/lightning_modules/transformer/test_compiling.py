"""The graphs are run as they are traced, since building kernels takes minutes. tests/gpu builds them."""

import numpy as np
import pytest
import torch

from lightning_modules import Pair
from lightning_modules.transformer import compiling


@pytest.fixture
def graphs(monkeypatch):
    traced = []
    monkeypatch.setattr(compiling, "BACKEND", lambda graph, inputs: traced.append(graph) or graph.forward)
    yield traced
    compiling.compiled.cache_clear()
    torch.compiler.reset()


def loss_and_gradients(model, pairs):
    loss, _ = model.loss(model.collate(pairs))
    return loss, *torch.autograd.grad(loss, list(model.parameters()))


@pytest.mark.parametrize(
    ("shapes", "settings"),
    [
        ("dynamic", {}),
        ("static", {}),
        ("static", {"architecture": "prefix_lm", "positions": "learned"}),
        ("static", {"positions": "rotary", "local_radius": 3}),
    ],
)
def test_compiled_layers_give_the_plain_loss_and_gradients(graphs, tiny_model, pairs, shapes, settings):
    plain, fast = tiny_model(**settings), tiny_model(**settings)
    fast.compile_layers(shapes)
    many = pairs + pairs[:1] * 34  # so that the number of rows is rounded too
    torch.testing.assert_close(loss_and_gradients(fast, many), loss_and_gradients(plain, many), rtol=1e-3, atol=1e-3)
    assert graphs


def test_layers_models_and_batches_of_nearly_one_shape_share_two_graphs(graphs, tiny_model):
    for shortest in (22, 23, 24):
        model = tiny_model(layers=3)
        model.compile_layers("static")
        loss_and_gradients(model, [Pair(np.full(shortest + more, 5), np.full(shortest - 13, 6)) for more in (3, 4)])
    assert len(graphs) == 2  # an encoder's layer and a decoder's


def test_evaluation_is_not_compiled(graphs, tiny_model, pairs):
    model = tiny_model().eval()
    model.compile_layers("static")
    model(model.collate(pairs))
    assert not graphs


@pytest.mark.parametrize("shapes", ["static", "dynamic"])
def test_attention_to_an_empty_input_still_gives_queries_and_keys_no_gradient(tiny_model, graphs, shapes):
    model = tiny_model()
    model.train().compile_layers(shapes)
    pairs = [Pair(np.arange(0), np.arange(3, 3 + length)) for length in (11, 2, 5, 4, 0, 1, 3, 9)]
    model.loss(model.collate(pairs))[0].backward()
    for attention in model.decoder.cross_attention:
        assert attention.query.weight.grad.count_nonzero() == attention.key.weight.grad.count_nonzero() == 0
        assert attention.value.weight.grad.any()

import numpy as np
import pytest
import torch

from lightning_modules import Pair
from lightning_modules.prediction import greedy, likelihoods


@torch.no_grad()
def uncached_greedy(model, inputs, max_length):
    output = []
    while len(output) < max_length:
        token = model(model.collate([Pair(inputs, np.array(output, dtype=np.int64))]))[-1].argmax().item()
        if token == 1:
            break
        output.append(token)
    return output


def test_cached_batched_decoding_gives_the_tokens_of_uncached_decoding(architecture, tiny_model, pairs):
    # Trained a little, so that rows end at different times.
    model = tiny_model(architecture)
    optimizer, batch = torch.optim.Adam(model.parameters(), lr=0.01), model.collate(pairs)
    for _ in range(20):
        optimizer.zero_grad()
        model.loss(batch)[0].backward()
        optimizer.step()
    inputs = [pair.inputs for pair in pairs]
    outputs = greedy(model, inputs, max_length=8)
    assert outputs == [uncached_greedy(model.eval(), tokens, 8) for tokens in inputs]
    assert {len(output) for output in outputs} > {0, 8}


def test_likelihoods_belong_to_their_own_pairs(architecture, tiny_model, pairs):
    model = tiny_model(architecture)
    pairs = [*pairs, Pair(pairs[0].inputs, np.array(greedy(model, [pairs[0].inputs], 4)[0], dtype=np.int64))]
    results = likelihoods(model, pairs)
    for pair, result in zip(pairs, results, strict=True):
        logits, labels = model(model.collate([pair])).detach(), torch.tensor([*pair.targets, 1])
        nll = -torch.distributions.Categorical(logits=logits).log_prob(labels).sum().item()
        assert result == (pytest.approx(nll, rel=1e-5), len(labels), (logits.argmax(-1) == labels).sum())
    assert results[-1].correct_tokens > 0


@pytest.mark.parametrize("training", [True, False])
def test_prediction_uses_no_dropout_and_leaves_the_mode_alone(tiny_model, pairs, training):
    model, plain = tiny_model(dropout=0.5).train(training), tiny_model().eval()
    inputs = [pair.inputs for pair in pairs]
    assert likelihoods(model, pairs) == likelihoods(plain, pairs)
    assert greedy(model, inputs, 5) == greedy(plain, inputs, 5)
    assert model.training == training


def test_no_examples_give_no_predictions(tiny_model):
    assert greedy(tiny_model(), [], 5) == likelihoods(tiny_model(), []) == []

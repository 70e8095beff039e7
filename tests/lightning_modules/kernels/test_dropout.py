import numpy as np
import pytest
import torch
from scipy.stats import binomtest

from lightning_modules.kernels.dropout import Dropout, dropout


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5, 0.9])
def test_the_rate_is_dropped_and_the_rest_keeps_the_mean(rate):
    torch.manual_seed(0)
    found = dropout(torch.ones(1001, 999), rate)
    assert binomtest(int((found == 0).sum()), found.numel(), rate).pvalue > 0.001
    assert found.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=1e-4)


def test_neighbours_and_successive_masks_are_independent():
    torch.manual_seed(0)
    first, second = (dropout(torch.ones(250_000, 4), 0.3).numpy() for _ in range(2))
    correlations = np.corrcoef(np.hstack([first, second]).T)
    assert np.abs(correlations - np.eye(8)).max() < 0.01  # five standard errors


def test_the_seed_of_torch_decides_the_mask():
    def mask(seed):
        torch.manual_seed(seed)
        return dropout(torch.ones(100), 0.5)

    assert mask(1).equal(mask(1))
    assert not mask(1).equal(mask(2))


def test_the_gradient_has_the_same_mask():
    values = torch.ones(7, 9).T.requires_grad_()
    found = dropout(values, 0.4)
    assert torch.autograd.grad(found.sum(), values)[0].equal(found)


def test_evaluation_drops_nothing():
    assert Dropout(0.5).eval()(torch.ones(50)).all()
    assert not Dropout(0.5)(torch.ones(50)).all()

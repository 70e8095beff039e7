import pytest
import torch
from torch import nn

from lightning_modules.kernels.norm import RMSNorm


def output_and_gradients(norm, spread):
    generator = torch.Generator().manual_seed(0)
    hidden, upstream = torch.randn(2, 9, 16, generator=generator, dtype=torch.float64)
    hidden = (hidden * spread).requires_grad_()
    nn.init.normal_(norm.double().weight, generator=generator)
    output = norm(hidden)
    output.backward(upstream)
    return output, hidden.grad, norm.weight.grad


@pytest.mark.parametrize("spread", [0.0, 1e-3, 5.0])
def test_output_and_gradients_match_torch(spread):
    theirs = output_and_gradients(nn.RMSNorm(16, eps=1e-6), spread)
    torch.testing.assert_close(output_and_gradients(RMSNorm(16), spread), theirs)

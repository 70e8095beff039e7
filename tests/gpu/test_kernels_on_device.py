"""Our Triton kernels against plain torch in double precision. TRITON_INTERPRET=1 runs them on a CPU, in fp32."""

import os

import pytest
import torch
import torch.nn.functional as F

pytest.importorskip("triton", reason="Triton comes only with torch's builds for a GPU")

from lightning_modules.kernels import gpu_attention
from lightning_modules.kernels.gpu_cross_entropy import turn_into_gradient
from lightning_modules.transformer.blocks.attention import MASKED

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def dtype(device):
    if device.type == "cpu" and not os.environ.get("TRITON_INTERPRET"):
        pytest.skip("on a CPU, Triton needs TRITON_INTERPRET=1")
    torch.manual_seed(0)
    return torch.bfloat16 if device.type == "cuda" else torch.float32


def assert_close(actual, expected):
    tolerance = 0.015 if actual.dtype == torch.bfloat16 else 1e-5
    assert (actual.double() - expected).norm() <= tolerance * expected.norm()


def stacks_of(rows, heads, queries, keys, width, dtype, device):
    """As the layers give them: views of projections."""
    parts = [(3, queries)] if queries == keys else [(1, queries), (2, keys)]
    drawn = [torch.randn(rows, length, count, heads, width, device=device) * 0.4 for count, length in parts]
    return [each.to(dtype).permute(2, 0, 3, 1, 4).requires_grad_() for each in drawn]


def kept_weights(rows, heads, queries, keys, rate, device):
    """In whole numbers that cannot overflow."""
    factors = gpu_attention.draw_factors(rows, heads, queries, keys, device).long() | 1
    products = factors[..., :queries, None] * factors[..., None, queries + -queries % 16 :][..., :keys]
    return (products + 2**31) % 2**32 >= rate * 2**32


@pytest.mark.parametrize(
    ("queries", "keys", "width", "bias_shape", "rate"),
    [
        (114, 114, 64, (1, 3), 0.1),
        (128, 128, 64, (2, 3), 0.0),
        (37, 200, 64, (2, 1), 0.1),
        (1, 5, 64, (2, 1), 0.5),
        (130, 7, 32, (1, 3), 0.1),
        (65, 65, 16, (2, 3), 0.1),
    ],
)
def test_compiled_bf16_attention_is_plain_attention(device, dtype, queries, keys, width, bias_shape, rate):
    stacks = stacks_of(2, 3, queries, keys, width, dtype, device)
    bias = torch.randn(*bias_shape, queries, keys, device=device)
    hidden = torch.rand_like(bias) < 0.3
    hidden[..., ::2, :-2], hidden[..., -2:] = True, False  # so that some queries see nothing of their first block
    leaves = [bias.masked_fill(hidden, MASKED).to(dtype).requires_grad_(), *stacks]
    of_mixed = torch.randn(2, 3, queries, width, device=device).to(dtype)

    def ours():
        torch.manual_seed(1)
        mixed = gpu_attention.attend(stacks, leaves[0], rate)
        return mixed, *torch.autograd.grad(mixed, leaves, of_mixed)

    exact = [leaf.detach().double().requires_grad_() for leaf in leaves]
    query, key, value = (member for stack in exact[1:] for member in stack)
    torch.manual_seed(1)
    kept = kept_weights(2, 3, queries, keys, rate, device)
    mixed = ((query @ key.mT + exact[0]).softmax(-1) * kept / (1 - rate)) @ value
    expected = mixed, *torch.autograd.grad(mixed, exact, of_mixed.double())
    for actual, again, wanted in zip(ours(), ours(), expected, strict=True):
        assert actual.equal(again)
        for pair in zip(actual, wanted, strict=True) if actual.ndim == 5 else [(actual, wanted)]:
            assert_close(*pair)


def test_compiled_bf16_attention_is_finite_for_padding_that_sees_nothing(device, dtype):
    stacks = stacks_of(2, 3, 37, 70, 64, dtype, device)
    bias = torch.zeros(2, 1, 37, 70, dtype=dtype, device=device)
    bias[:, :, :9] = MASKED
    mixed = gpu_attention.attend([stack * 10 for stack in stacks], bias, 0.1)
    of_queries, of_others = torch.autograd.grad(mixed[:, :, 9:].sum(), stacks)
    assert mixed.isfinite().all()
    assert of_others.isfinite().all()
    assert not of_queries[:, :, :, :9].any()


def test_dropout_drops_weights_at_its_rate_and_independently(device):
    dropped = ~kept_weights(8, 8, 256, 256, 0.1, device)
    together = {
        1: [dropped],
        2: [
            dropped[..., ::2] & dropped[..., 1::2],
            dropped[:, :, ::2] & dropped[:, :, 1::2],
            dropped[:4] & dropped[4:],
        ],
        4: [dropped.unflatten(3, (-1, 2)).unflatten(2, (-1, 2)).all(5).all(3)],
    }
    for count, events in together.items():
        for event in events:
            expected = 0.1**count * event.numel()
            assert abs(event.sum().item() - expected) < 4 * expected**0.5


@pytest.mark.parametrize(("ids", "z_loss"), [(32_128, 1e-4), (67, 0.1), (4097, 0)])
def test_compiled_bf16_loss_has_the_gradient_of_torchs(device, dtype, ids, z_loss):
    logits, labels = (4 * torch.randn(9, ids, device=device)).to(dtype), torch.randint(ids, (9,), device=device)
    exact = logits.double().requires_grad_()
    (F.cross_entropy(exact, labels, reduction="sum") + z_loss * exact.logsumexp(1).square().sum()).backward()
    assert_close(turn_into_gradient(logits, labels[:, None], z_loss)[:, 0], exact.logsumexp(1))
    assert_close(logits, exact.grad)

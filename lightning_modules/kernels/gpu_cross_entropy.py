"""The loss's gradient for compiled training on a GPU, in two passes over the logits. It needs Triton."""

# mypy: disable-error-code="no-untyped-def"
# Triton reads annotations, and knows only its own.

import torch
import triton
import triton.language as tl
from torch import Tensor

LOGITS_AT_ONCE = 4096


def turn_into_gradient(logits_MV: Tensor, labels_M1: Tensor, z_loss: float) -> Tensor:
    """Overwrites the contiguous logits with the loss's gradient for them, and gives their log-normalisers."""
    normalisers_M1 = torch.empty(len(logits_MV), 1, dtype=torch.float32, device=logits_MV.device)
    arguments = logits_MV, labels_M1.contiguous(), normalisers_M1, logits_MV.shape[1], float(z_loss), LOGITS_AT_ONCE
    _one_token[(len(logits_MV),)](*arguments, num_warps=16)
    return normalisers_M1


@triton.jit
def _one_token(logits, labels, normalisers, ids, z_loss, BLOCK: tl.constexpr):
    token = tl.program_id(0).to(tl.int64)
    logits += token * ids
    highest, total = -float("inf"), 0.0
    for start in range(0, ids, BLOCK):
        v = start + tl.arange(0, BLOCK)
        logits_V = tl.load(logits + v, v < ids, -float("inf")).to(tl.float32)
        higher = tl.maximum(highest, tl.max(logits_V))
        highest, total = higher, total * tl.exp(highest - higher) + tl.sum(tl.exp(logits_V - higher))
    normaliser, label = highest + tl.log(total), tl.load(labels + token)
    tl.store(normalisers + token, normaliser)
    for start in range(0, ids, BLOCK):
        v = start + tl.arange(0, BLOCK)
        shares_V = tl.exp(tl.load(logits + v, v < ids).to(tl.float32) - normaliser)
        gradient_V = shares_V * (1 + 2 * z_loss * normaliser) - (v == label).to(tl.float32)
        tl.store(logits + v, gradient_V.to(logits.dtype.element_ty), v < ids)

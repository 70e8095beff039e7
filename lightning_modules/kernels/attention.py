"""Attention on a CPU, and which of torch's fused kernels may attend on a GPU.

On a CPU, torch's fused kernel takes neither a learned bias nor dropout, and is slow on short rows.
Tensor names: B all heads of all rows, T queries, S keys, K a head's width.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from lightning_modules.kernels.dropout import Mask

WEIGHTS_AT_ONCE = 2**19  # so that they stay in the cache from one operation to the next
VECTOR_WIDTH = 16  # on shorter rows, torch's softmax and its gradient take five times as long
_LOG2_E = math.log2(math.e)


def members_of(stacks: Sequence[Tensor]) -> list[Tensor]:
    return [member for stack in stacks for member in stack.unbind()]


def attend(stacks: Sequence[Tensor], bias_RHTS: Tensor, dropout: float) -> Tensor:
    """`dropout(softmax(queries @ keys.mT + bias)) @ values`, shaped RHTK.

    The `stacks` are contiguous, and hold the queries, keys and values between them, along their first dimension.
    """
    if stacks[0].shape[3] == 1 and not dropout and not torch.is_grad_enabled():  # decoding, where the calls cost most
        queries_RH1K, keys_RHSK, values_RHSK = members_of(stacks)
        return (queries_RH1K @ keys_RHSK.mT).add_(bias_RHTS).softmax(-1) @ values_RHSK
    return _Attention.apply(bias_RHTS, dropout, *stacks)


def attend_in_groups(queries_RHTK: Tensor, keys_values_2RGSK: Tensor, bias_RHTS: Tensor) -> Tensor:
    """For decoding with G heads of keys. A group's heads count as more queries, so the cache is read only once."""
    (keys_RGSK, values_RGSK), (rows, heads, queries, width) = keys_values_2RGSK.unbind(), queries_RHTK.shape
    _, groups, keys, _ = keys_RGSK.shape
    scores_RHTS = (queries_RHTK.reshape(rows, groups, -1, width) @ keys_RGSK.mT).view(rows, heads, queries, keys)
    weights_RHTS = (scores_RHTS + bias_RHTS).softmax(-1)
    return (weights_RHTS.reshape(rows, groups, -1, keys) @ values_RGSK).view(queries_RHTK.shape)


class _Attention(torch.autograd.Function):
    """It keeps the weights once, and writes its gradients straight into their stacks."""

    @staticmethod
    def forward(ctx: Any, bias_RHTS: Tensor, dropout: float, *stacks: Tensor) -> Tensor:
        (rows, heads, queries), keys = stacks[0].shape[1:4], stacks[-1].shape[3]
        weights_BTS = stacks[0].new_empty(rows, heads, queries, keys).copy_(bias_RHTS).flatten(0, 1)
        mixed_RHTK, masks = torch.empty_like(stacks[0][0]), []
        for weights, mixed, query, key, value in _in_parts(weights_BTS, mixed_RHTK, *stacks):
            # In powers of two, which a CPU raises four times as fast.
            torch.baddbmm(weights, query, key.mT, beta=_LOG2_E, alpha=_LOG2_E, out=weights)
            weights.sub_(weights.amax(-1, keepdim=True)).exp2_().div_(weights.sum(-1, keepdim=True))
            masks.append(mask := Mask.draw(weights.shape, dropout) if dropout else None)
            torch.bmm(mask(weights) if mask else weights, value, out=mixed)
        # Saved, and not just kept, so that activation checkpointing can free the masks too.
        ctx.save_for_backward(weights_BTS, *stacks, *(mask and mask.kept for mask in masks))
        ctx.stacks, ctx.scale = len(stacks), mask and mask.scale
        return mixed_RHTK

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient_RHTK: Tensor) -> Any:
        weights_BTS, *others = ctx.saved_tensors
        stacks = others[: ctx.stacks]
        masks = [None if kept is None else Mask(kept, ctx.scale) for kept in others[ctx.stacks :]]
        gradients, of_scores_BTS = [torch.empty_like(stack) for stack in stacks], torch.empty_like(weights_BTS)
        parts = _in_parts(weights_BTS, of_scores_BTS, gradient_RHTK.contiguous(), *stacks, *gradients)
        for mask, part in zip(masks, parts, strict=True):
            weights, of_scores, of_mixed, query, key, value, of_query, of_key, of_value = part
            torch.bmm((mask(weights) if mask else weights).mT, of_mixed, out=of_value)
            of_weights = torch.bmm(of_mixed, value.mT, out=of_scores)
            of_weights = mask(of_weights) if mask else of_weights
            if weights.shape[2] < VECTOR_WIDTH:
                torch.mul(of_weights, weights, out=of_scores)
                of_scores.addcmul_(weights, of_scores.sum(-1, keepdim=True), value=-1)
            else:
                torch._softmax_backward_data(of_weights, weights, -1, weights.dtype, grad_input=of_scores)
            torch.bmm(of_scores, key, out=of_query)
            torch.bmm(of_scores.mT, query, out=of_key)
        of_bias_RHTS = of_scores_BTS.unflatten(0, gradient_RHTK.shape[:2]) if ctx.needs_input_grad[0] else None
        return of_bias_RHTS, None, *gradients


def _in_parts(weights_BTS: Tensor, *others: Tensor) -> Iterator[Sequence[Tensor]]:
    """Views of the same few heads in each tensor. A stack gives one for each of its members."""
    heads, queries, keys = weights_BTS.shape
    whole = [weights_BTS, *(member for each in others for member in each.view(-1, heads, *each.shape[-2:]).unbind())]
    size = max(torch.get_num_threads(), WEIGHTS_AT_ONCE // (queries * keys))
    return iter([whole]) if size >= heads else zip(*(each.split(size) for each in whole), strict=True)


# The fused kernels read a bias whose rows start at multiples of this.
BIAS_ALIGNMENT = 16
TRITON_HEAD_WIDTHS = (16, 32, 64)


def suits_triton(values: Tensor) -> bool:
    """Our kernels for a GPU were tuned in bf16 on an H100, and serve the cards of its design."""
    return values.is_cuda and values.dtype == torch.bfloat16 and _is_hopper(values.device)


@cache
def _is_hopper(device: torch.device) -> bool:
    return torch.version.hip is None and torch.cuda.get_device_capability(device)[0] == 9  # AMD has a 9 too


def rule_out_cudnn_attention() -> None:
    """That leaves the flash and memory-efficient kernels, and plain operations where neither fits.

    From the H100 on, torch would prefer cuDNN's. It builds a plan for each new shape, as nearly every batch of
    fine-tuning has, and has given wrong results under a mask. The switch is the process's, so it also reaches attention
    that is not ours, and layers that are computed again in the backward pass.
    """
    torch.backends.cuda.enable_cudnn_sdp(False)

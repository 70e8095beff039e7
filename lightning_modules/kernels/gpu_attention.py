"""Attention for compiled training on a GPU, in the manner of FlashAttention (Dao et al. 2022). It needs Triton.

Of torch's fused kernels, only the memory-efficient one takes a learned bias and dropout and adds up in a fixed order.
It does not use the matrix instructions of newer cards. Here no two programs write to one place, so the order is fixed.
Tensor names: R rows, H heads, T queries, S keys, K a head's width.
"""

# mypy: disable-error-code="no-untyped-def"
# Triton reads annotations, and knows only its own.

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from lightning_modules.kernels.attention import BIAS_ALIGNMENT, members_of

# Fixed, since a search for the fastest would not always end alike, and blocks decide the order of sums.
FORWARD = {"QUERIES": 64, "KEYS": 32, "num_warps": 4, "num_stages": 3}
BACKWARD = {"QUERIES": 32, "KEYS": 64, "num_warps": 4, "num_stages": 1}


def attend(stacks: Sequence[Tensor], bias_RHTS: Tensor, dropout: float) -> Tensor:
    """`dropout(softmax(queries @ keys.mT + bias)) @ values`, shaped RHTK.

    The `stacks` hold the queries, keys and values between them, along their first dimension. They may have any strides,
    but a head's numbers are neighbours. The bias may have one row or one head for all.
    """
    if bias_RHTS.stride(2) % BIAS_ALIGNMENT or bias_RHTS.stride(3) != 1:
        keys = bias_RHTS.shape[3]
        bias_RHTS = F.pad(bias_RHTS, (0, _aligned(keys) - keys)).contiguous()[..., :keys]
    return _Attention.apply(bias_RHTS, dropout, *stacks)


def draw_factors(rows: int, heads: int, queries: int, keys: int, device: torch.device) -> Tensor:
    """For each head, a random number for each query and then for each key, from torch's generator.

    Dropout keeps a weight if the product of its two numbers, made odd and wrapped to 32 bits, reaches a threshold. The
    weights of a query are thus dropped independently, as are those of a key, at one multiplication each.
    """
    shape = (rows, heads, _aligned(queries) + _aligned(keys))
    return torch.randint(-(2**31), 2**31, shape, dtype=torch.int32, device=device)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, bias_RHTS: Tensor, dropout: float, *stacks: Tensor) -> Tensor:
        members = members_of(stacks)
        (rows, heads, queries, width), keys, device = members[0].shape, members[1].shape[2], bias_RHTS.device
        mixed_RHTK = members[0].new_empty(rows, queries, heads, width).transpose(1, 2)
        normalisers_RHT = torch.empty(rows, heads, _aligned(queries), dtype=torch.float32, device=device)
        factors = draw_factors(rows, heads, queries, keys, device) if dropout else None
        ctx.shared = (heads, queries, keys, _aligned(queries), _aligned(keys))
        ctx.shared += (round(dropout * 2**32) - 2**31, 1 / (1 - dropout), width)
        read = _with_strides(*members, bias_RHTS.expand(rows, heads, queries, keys), mixed_RHTK)
        programs = rows * heads * triton.cdiv(queries, FORWARD["QUERIES"])
        _forward[(programs,)](*read, normalisers_RHT, factors, *ctx.shared, **FORWARD)
        ctx.save_for_backward(bias_RHTS, mixed_RHTK, normalisers_RHT, factors, *stacks)
        return mixed_RHTK

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_mixed_RHTK: Tensor) -> Any:
        bias_RHTS, mixed_RHTK, normalisers_RHT, factors, *stacks = ctx.saved_tensors
        gradients, members = [torch.empty_like(stack) for stack in stacks], members_of(stacks)
        (rows, heads, queries, width), keys = mixed_RHTK.shape, members[1].shape[2]
        of_queries_RHTK, *of_keys_and_values = members_of(gradients)
        of_mixed_RHTK = of_mixed_RHTK if of_mixed_RHTK.stride(3) == 1 else of_mixed_RHTK.contiguous()
        # Softmax's gradient subtracts from each weight's the mean of them all, which is this product.
        means_RHT, blocks = torch.empty_like(normalisers_RHT), rows * heads * triton.cdiv(queries, 64)
        _products[(blocks,)](*_with_strides(mixed_RHTK, of_mixed_RHTK), means_RHT, *ctx.shared[:4], width, 64)
        of_scores_RHTS = mixed_RHTK.new_empty(rows, heads, queries, _aligned(keys))
        bias_RHTS = bias_RHTS.expand(rows, heads, queries, keys)
        tensors = _with_strides(*members, bias_RHTS, of_mixed_RHTK, *of_keys_and_values, of_scores_RHTS)
        programs = rows * heads * triton.cdiv(keys, BACKWARD["KEYS"])
        _backward[(programs,)](*tensors, normalisers_RHT, means_RHT, factors, *ctx.shared, **BACKWARD)
        of_scores_RHTS = of_scores_RHTS[..., :keys]
        of_queries_RHTK.copy_(of_scores_RHTS @ members[1])
        return of_scores_RHTS if ctx.needs_input_grad[0] else None, None, *gradients


def _aligned(length: int) -> int:
    return length + -length % BIAS_ALIGNMENT


def _with_strides(*tensors: Tensor) -> list[Any]:
    return [part for tensor in tensors for part in (tensor, tensor.stride()[:3])]


@triton.jit
def _place(heads, length, BLOCK: tl.constexpr):
    """This program's head, counted through all rows, its row and head, and its block's places."""
    blocks = tl.cdiv(length, BLOCK)
    counted = (tl.program_id(0) // blocks).to(tl.int64)
    return counted, (counted // heads, counted % heads), tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def _tile(tensor, strides, head, down, across):
    return tensor + head[0] * strides[0] + head[1] * strides[1] + (down * strides[2] + across)


@triton.jit
def _heads(tensor, strides, head, places, length, WIDTH: tl.constexpr):
    """The vectors at these places, and zeros past the end."""
    tile = _tile(tensor, strides, head, places[:, None], tl.arange(0, WIDTH)[None, :])
    return tl.load(tile, places[:, None] < length, 0.0)


@triton.jit
def _store(tensor, strides, head, places, length, vectors):
    tile = _tile(tensor, strides, head, places[:, None], tl.arange(0, vectors.shape[1])[None, :])
    tl.store(tile, vectors.to(tensor.dtype.element_ty), places[:, None] < length)


# fmt: off
@triton.jit(do_not_specialize=["heads", "queries", "keys", "threshold"])
def _forward(
    query, query_strides, key, key_strides, value, value_strides, bias, bias_strides, mixed, mixed_strides,
    normalisers, factors, heads, queries, keys, aligned_queries, aligned_keys, threshold, scale,
    WIDTH: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr,
):
    # fmt: on
    counted, head, t = _place(heads, queries, QUERIES)
    query_TK = _heads(query, query_strides, head, t, queries, WIDTH)
    if factors is not None:
        factors += counted * (aligned_queries + aligned_keys)
        factors_T = tl.load(factors + t, t < aligned_queries, 0) | 1
    highest_T, total_T = tl.full([QUERIES], -float("inf"), tl.float32), tl.zeros([QUERIES], tl.float32)
    mixed_TK = tl.zeros([QUERIES, WIDTH], tl.float32)
    for start in range(0, keys, KEYS):
        s = start + tl.arange(0, KEYS)
        inside_TS = (t[:, None] < queries) & (s[None, :] < aligned_keys)
        bias_TS = tl.load(_tile(bias, bias_strides, head, t[:, None], s[None, :]), inside_TS, 0.0)
        scores_TS = tl.dot(query_TK, tl.trans(_heads(key, key_strides, head, s, keys, WIDTH))) + bias_TS.to(tl.float32)
        scores_TS = tl.where(s[None, :] < keys, scores_TS, -float("inf"))
        higher_T = tl.maximum(highest_T, tl.max(scores_TS, 1))
        weights_TS, shrink_T = tl.exp(scores_TS - higher_T[:, None]), tl.exp(highest_T - higher_T)
        highest_T, total_T = higher_T, total_T * shrink_T + tl.sum(weights_TS, 1)
        if factors is not None:
            factors_S = tl.load(factors + aligned_queries + s, s < aligned_keys, 0) | 1
            weights_TS = tl.where(factors_T[:, None] * factors_S[None, :] >= threshold, weights_TS, 0.0)
        value_SK = _heads(value, value_strides, head, s, keys, WIDTH)
        mixed_TK = tl.dot(weights_TS.to(value_SK.dtype), value_SK, mixed_TK * shrink_T[:, None])
    _store(mixed, mixed_strides, head, t, queries, mixed_TK * (scale / total_T)[:, None])
    tl.store(normalisers + counted * aligned_queries + t, highest_T + tl.log(total_T), t < aligned_queries)


# fmt: off
@triton.jit(do_not_specialize=["heads", "queries", "keys"])
def _products(
    one, one_strides, other, other_strides, products, heads, queries, keys, aligned_queries,
    WIDTH: tl.constexpr, QUERIES: tl.constexpr,
):
    # fmt: on
    counted, head, t = _place(heads, queries, QUERIES)
    one_TK = _heads(one, one_strides, head, t, queries, WIDTH).to(tl.float32)
    other_TK = _heads(other, other_strides, head, t, queries, WIDTH).to(tl.float32)
    tl.store(products + counted * aligned_queries + t, tl.sum(one_TK * other_TK, 1), t < aligned_queries)


# fmt: off
@triton.jit(do_not_specialize=["heads", "queries", "keys", "threshold"])
def _backward(
    query, query_strides, key, key_strides, value, value_strides, bias, bias_strides, of_mixed, of_mixed_strides,
    of_key, of_key_strides, of_value, of_value_strides, of_scores, of_scores_strides,
    normalisers, means, factors, heads, queries, keys, aligned_queries, aligned_keys, threshold, scale,
    WIDTH: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr,
):
    # fmt: on
    """For a block of keys. Those past the end may get any numbers, which reach no other key."""
    counted, head, s = _place(heads, keys, KEYS)
    key_SK = _heads(key, key_strides, head, s, keys, WIDTH)
    value_SK = _heads(value, value_strides, head, s, keys, WIDTH)
    if factors is not None:
        factors += counted * (aligned_queries + aligned_keys)
        factors_S = tl.load(factors + aligned_queries + s, s < aligned_keys, 0) | 1
    of_key_SK, of_value_SK = tl.zeros([KEYS, WIDTH], tl.float32), tl.zeros([KEYS, WIDTH], tl.float32)
    for start in range(0, queries, QUERIES):
        t = start + tl.arange(0, QUERIES)
        query_TK = _heads(query, query_strides, head, t, queries, WIDTH)
        of_mixed_TK = _heads(of_mixed, of_mixed_strides, head, t, queries, WIDTH)
        normalisers_T = tl.load(normalisers + counted * aligned_queries + t, t < aligned_queries, 0.0)
        means_T = tl.load(means + counted * aligned_queries + t, t < aligned_queries, 0.0)
        inside_ST = (t[None, :] < queries) & (s[:, None] < aligned_keys)
        bias_ST = tl.load(_tile(bias, bias_strides, head, t[None, :], s[:, None]), inside_ST, 0.0)
        weights_ST = tl.exp(tl.dot(key_SK, tl.trans(query_TK)) + bias_ST.to(tl.float32) - normalisers_T[None, :])
        kept_ST, of_weights_ST = weights_ST, tl.dot(value_SK, tl.trans(of_mixed_TK))
        if factors is not None:
            factors_T = tl.load(factors + t, t < aligned_queries, 0) | 1
            is_kept_ST = factors_S[:, None] * factors_T[None, :] >= threshold
            kept_ST, of_weights_ST = tl.where(is_kept_ST, weights_ST, 0.0), tl.where(is_kept_ST, of_weights_ST, 0.0)
        of_scores_ST = (weights_ST * (of_weights_ST * scale - means_T[None, :])).to(query_TK.dtype)
        of_value_SK = tl.dot(kept_ST.to(query_TK.dtype), of_mixed_TK, of_value_SK)
        of_key_SK = tl.dot(of_scores_ST, query_TK, of_key_SK)
        tl.store(_tile(of_scores, of_scores_strides, head, t[None, :], s[:, None]), of_scores_ST, inside_ST)
    _store(of_key, of_key_strides, head, s, keys, of_key_SK)
    _store(of_value, of_value_strides, head, s, keys, of_value_SK * scale)

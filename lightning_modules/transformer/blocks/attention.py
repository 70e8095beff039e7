"""Multi-head attention over a flat list of tokens."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_modules.config.model import ModelConfig
from lightning_modules.kernels.attention import TRITON_HEAD_WIDTHS, attend, attend_in_groups, members_of, suits_triton
from lightning_modules.kernels.linear import Linear, linear
from lightning_modules.kernels.norm import RMSNorm
from lightning_modules.transformer.blocks.positions import Rotation
from lightning_modules.transformer.blocks.sub_layer import SubLayer
from lightning_modules.transformer.layout import NO_EXAMPLE, Layout, PackedIndex


class LocalWindows(NamedTuple):
    """Local attention, as in LongT5: a token sees those within a radius, so cost grows in step with the length.

    Rows are cut into blocks as long as the radius. A block's queries meet the keys of that block and of its neighbours.
    Tensor names: W the blocks of all rows, T a block's length, S three times that.
    """

    radius: int
    length: int
    """Of a row."""

    def offsets(self, device: torch.device) -> Tensor:
        """Each key's position minus the query's, shaped TS."""
        keys_S = torch.arange(-self.radius, 2 * self.radius, device=device)
        return keys_S - torch.arange(self.radius, device=device)[:, None]

    def visible(self, layout: Layout) -> Tensor:
        """Shaped WTS."""
        examples_RHLK = layout.examples_RL[:, None, :, None] - NO_EXAMPLE  # which is then 0, like the padding
        same_WTS = (self.queries(examples_RHLK) == self.keys(examples_RHLK).mT)[:, 0]
        return same_WTS & (self.offsets(same_WTS.device).abs() <= self.radius)

    def queries(self, heads_RHLK: Tensor) -> Tensor:
        return self._blocks(heads_RHLK, reach=0)

    def keys(self, heads_RHLK: Tensor) -> Tensor:
        return self._blocks(heads_RHLK, reach=self.radius)

    def to_rows(self, mixed_WHTK: Tensor) -> Tensor:
        blocks = -(-self.length // self.radius)
        return mixed_WHTK.unflatten(0, (-1, blocks)).transpose(1, 2).flatten(2, 3)[:, :, : self.length]

    def _blocks(self, heads_RHLK: Tensor, reach: int) -> Tensor:
        padded = F.pad(heads_RHLK, (0, 0, reach, reach + -self.length % self.radius))
        return padded.unfold(2, self.radius + 2 * reach, self.radius).permute(0, 2, 1, 4, 3).flatten(0, 1)


# Finite, so that a padding slot that sees nothing gets numbers and not NaN.
MASKED = -1e9
CPU_FUSED_FROM = 128  # queries and keys
FEW_QUERIES = 16  # in a row, as in decoding, where each beam has one


class AttentionContext(NamedTuple):
    """What the tokens of a stack see of each other, in all its layers."""

    packed: PackedIndex
    bias_RHTS: Tensor
    """It may have one row for all."""
    rotation: Rotation | None
    windows: LocalWindows | None = None
    """With them, the bias has a row for each block."""


class KVCache:
    """The keys and values that one layer has seen while decoding."""

    def __init__(self) -> None:
        self._seen_2RHSK: Tensor | None = None
        self._kept_rows: Tensor | None = None

    def keep(self, rows: Tensor) -> None:
        """Takes effect with the next token, which copies the cache anyway."""
        self._kept_rows = rows if self._kept_rows is None else self._kept_rows[rows]

    def append(self, new_2RHTK: Tensor) -> Tensor:
        if (old := self._seen_2RHSK) is not None:
            old = old if self._kept_rows is None else old.index_select(1, self._kept_rows)
            new_2RHTK = torch.cat([old, new_2RHTK], dim=3)
        self._seen_2RHSK, self._kept_rows = new_2RHTK, None
        return new_2RHTK


def projection(inputs: int, outputs: int, std: float | None = None) -> nn.Linear:
    matrix = Linear(inputs, outputs, bias=False)
    nn.init.normal_(matrix.weight, std=std or inputs**-0.5)
    return matrix


def additive_mask(visible_RTS: Tensor) -> Tensor:
    return torch.where(visible_RTS, 0.0, MASKED)[:, None]


class Attention(SubLayer):
    """With grouped queries (Ainslie et al. 2023), neighbouring heads share one of G heads of keys and values."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        width, inner = config.d_model, config.attention_width
        self.heads, self.kv_heads, self.head_width = config.heads, config.key_value_heads, inner // config.heads
        self.dropout = config.dropout
        # T5 folds 1/sqrt(head width) into the query's initialisation.
        self.query_scale = self.head_width**-0.5
        self.query = projection(width, inner, std=width**-0.5 * self.query_scale)
        self.key = projection(width, config.key_value_width)
        self.value = projection(width, config.key_value_width)
        self.output = projection(inner, width)
        self.query_norm = RMSNorm(self.head_width) if config.qk_norm else None
        self.key_norm = RMSNorm(self.head_width) if config.qk_norm else None
        self.recorded: list[Tensor] | None = None
        self.is_compiled = False

    def queries_keys_values(self, hidden_ND: Tensor) -> Tensor:
        projected_NX = _project(self.pre_norm(hidden_ND), self.query, self.key, self.value)
        if self.query_norm is None:
            return projected_NX
        queries_NX, keys_values_NX = self._split(projected_NX)
        return torch.cat([self._normed_queries(queries_NX), self._normed_keys(keys_values_NX)], dim=1)

    def queries(self, hidden_ND: Tensor) -> Tensor:
        return self._normed_queries(self.query(self.pre_norm(hidden_ND)))

    def attend_to_self(self, projected_NX: Tensor, context: AttentionContext, cache: KVCache | None) -> Tensor:
        """From `queries_keys_values` to what `output` reads."""
        packed, bias_RHTS, rotation, windows = context
        if self.kv_heads == self.heads:
            stacks = [packed.to_heads(projected_NX, 3, self.heads)]
        else:
            queries_NX, keys_values_NX = self._split(projected_NX)
            stacks = [packed.to_heads(queries_NX, 1, self.heads), packed.to_heads(keys_values_NX, 2, self.kv_heads)]
        if rotation is not None:
            queries_RHTK, keys_RGTK, values_RGTK = members_of(stacks)
            turned = [rotation(queries_RHTK), rotation(keys_RGTK), values_RGTK]
            stacks = [torch.stack(turned)] if len(stacks) == 1 else [turned[0][None], torch.stack(turned[1:])]
        if cache is not None:
            stacks = [stacks[0][:1], cache.append(stacks[-1][-2:])]
        if windows is None:
            return packed.to_flat(self._attend(stacks, bias_RHTS))
        queries_RHTK, *seen = members_of(stacks)
        stacks = [windows.queries(queries_RHTK)[None].contiguous(), torch.stack(list(map(windows.keys, seen)))]
        return packed.to_flat(windows.to_rows(self._attend(stacks, bias_RHTS)))

    def keys_values(self, memory_MD: Tensor, packed: PackedIndex) -> Tensor:
        return packed.to_heads(self._normed_keys(_project(memory_MD, self.key, self.value)), 2, self.kv_heads)

    def attend_to(self, memory_2RHSK: Tensor, queries_NX: Tensor, packed: PackedIndex, bias_RHTS: Tensor) -> Tensor:
        """From `queries` to what `output` reads."""
        return packed.to_flat(self._attend([packed.to_heads(queries_NX, 1, self.heads), memory_2RHSK], bias_RHTS))

    def _split(self, projected_NX: Tensor) -> tuple[Tensor, ...]:
        """The queries, and the keys with the values."""
        return projected_NX.split_with_sizes([self.heads * self.head_width, 2 * self.kv_heads * self.head_width], 1)

    def _normed_queries(self, queries_NX: Tensor) -> Tensor:
        # The norm undoes the scale that the weights hold.
        return queries_NX if self.query_norm is None else _by_head(self.query_norm, queries_NX) * self.query_scale

    def _normed_keys(self, keys_values_NX: Tensor) -> Tensor:
        if self.key_norm is None:
            return keys_values_NX
        keys_NX, values_NX = keys_values_NX.chunk(2, dim=1)
        return torch.cat([_by_head(self.key_norm, keys_NX), values_NX], dim=1)

    def _attend(self, stacks: list[Tensor], bias_RHTS: Tensor) -> Tensor:
        """The stacks hold the queries, keys and values between them."""
        dropout, queries, keys = self.dropout if self.training else 0.0, stacks[0].shape[3], stacks[-1].shape[3]
        if self.kv_heads < self.heads:
            if queries <= FEW_QUERIES and not self.training and self.recorded is None:
                return attend_in_groups(stacks[0][0], stacks[1], bias_RHTS)
            # The kernels that take a bias want a head of keys for each head of queries.
            stacks = [stacks[0], stacks[1].repeat_interleave(self.heads // self.kv_heads, dim=2)]
        is_ours_faster = bias_RHTS.requires_grad or dropout
        if stacks[0].is_cpu and (is_ours_faster or min(queries, keys) < CPU_FUSED_FROM) and self.recorded is None:
            return attend(stacks, bias_RHTS, dropout)
        # With one key, the queries' gradient is zero. Fused, it is rounding error, which Adafactor and Muon scale up.
        if self.recorded is None and not (self.training and keys == 1):
            is_compiled = self.is_compiled and self.training and self.head_width in TRITON_HEAD_WIDTHS
            if is_compiled and is_ours_faster and suits_triton(stacks[0]):
                from lightning_modules.kernels import gpu_attention  # Triton comes only with torch's builds for a GPU

                return gpu_attention.attend(stacks, bias_RHTS, dropout)
            queries_RHTK, keys_RHSK, values_RHSK = members_of(stacks)
            return F.scaled_dot_product_attention(queries_RHTK, keys_RHSK, values_RHSK, bias_RHTS, dropout, scale=1.0)
        queries_RHTK, keys_RHSK, values_RHSK = members_of(stacks)
        weights_RHTS = (queries_RHTK @ keys_RHSK.mT + bias_RHTS).softmax(-1)
        if self.recorded is not None:
            self.recorded.append(weights_RHTS)
        return F.dropout(weights_RHTS, dropout) @ values_RHSK


def _by_head(norm: RMSNorm, heads_NX: Tensor) -> Tensor:
    """In the precision of the norm's weights, whatever autocast made of the projection."""
    normed_NK = norm(heads_NX.reshape(-1, norm.weight.shape[0]).to(norm.weight.dtype))
    return normed_NK.view(heads_NX.shape).to(heads_NX.dtype)


def _project(hidden_ND: Tensor, *matrices: nn.Linear) -> Tensor:
    # With LoRA, there is more to each than its weight. With few tokens, joining the weights is the larger copy.
    if all(isinstance(matrix, nn.Linear) for matrix in matrices) and hidden_ND.shape[0] >= hidden_ND.shape[1]:
        # One product for speed, but separate parameters, since Adafactor and Muon treat each matrix as a whole.
        return linear(hidden_ND, torch.cat([matrix.weight for matrix in matrices]))
    return torch.cat([matrix(hidden_ND) for matrix in matrices], dim=1)


@contextmanager
def recording_attention(layers: Iterable[nn.Module]) -> Iterator[list[Tensor]]:
    """Collects the weights, shaped RHTS, of each time that one of these attends."""
    found: list[Tensor] = []
    attentions = [cast(Attention, layer) for layer in layers]
    try:
        for attention in attentions:
            attention.recorded = found
        yield found
    finally:
        for attention in attentions:
            attention.recorded = None

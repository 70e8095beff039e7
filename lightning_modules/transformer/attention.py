"""Multi-head attention over a flat list of tokens."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_modules.architectures.config import ModelConfig
from lightning_modules.transformer.layout import Layout
from lightning_modules.transformer.norm import RMSNorm
from lightning_modules.transformer.rotary import Rotation
from lightning_modules.transformer.windows import Windows

# Finite, so that a padding slot that sees nothing gets numbers and not NaN.
HIDDEN = -1e9


class KeysValues(NamedTuple):
    keys_RHSK: Tensor
    values_RHSK: Tensor

    def rows(self, rows: Tensor) -> "KeysValues":
        return KeysValues(self.keys_RHSK[rows], self.values_RHSK[rows])

    def followed_by(self, later: "KeysValues") -> "KeysValues":
        return KeysValues(*(torch.cat(both, dim=2) for both in zip(self, later, strict=True)))


class Sight(NamedTuple):
    """What the tokens of a stack see of each other, in all its layers."""

    bias_RHTS: Tensor
    rotation: Rotation | None
    windows: Windows | None = None
    """With them, the bias has a row for each block."""


def projection(inputs: int, outputs: int, std: float | None = None) -> nn.Linear:
    linear = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(linear.weight, std=std or inputs**-0.5)
    return linear


def additive_mask(visible_RTS: Tensor) -> Tensor:
    return torch.where(visible_RTS, 0.0, HIDDEN)[:, None]


class Attention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, inner = config.d_model, config.attention_width
        self.heads = config.heads
        self.dropout = config.dropout
        self.norm = RMSNorm(width)
        # T5 folds 1/sqrt(head width) into the query's initialisation.
        self.query_scale = (inner // config.heads) ** -0.5
        self.query = projection(width, inner, std=width**-0.5 * self.query_scale)
        self.key = projection(width, inner)
        self.value = projection(width, inner)
        self.output = projection(inner, width)
        self.watched: list[Tensor] | None = None

    def attend_to_self(
        self, hidden_ND: Tensor, layout: Layout, sight: Sight, past: KeysValues | None
    ) -> tuple[Tensor, KeysValues]:
        (bias_RHTS, rotation, windows), normed_ND = sight, self.norm(hidden_ND)
        queries_RHTK, keys_RHTK, values_RHTK = self._project(normed_ND, layout, self.query, self.key, self.value)
        if rotation is not None:
            queries_RHTK, keys_RHTK = rotation(queries_RHTK), rotation(keys_RHTK)
        new = KeysValues(keys_RHTK, values_RHTK)
        seen = new if past is None else past.followed_by(new)
        if windows is None:
            return self._join(self._mix(queries_RHTK, seen, bias_RHTS), layout), seen
        mixed_WHTK = self._mix(windows.queries(queries_RHTK), KeysValues(*map(windows.keys, seen)), bias_RHTS)
        return self._join(windows.to_rows(mixed_WHTK), layout), seen

    def keys_values(self, memory_MD: Tensor, layout: Layout) -> KeysValues:
        return KeysValues(*self._project(memory_MD, layout, self.key, self.value))

    def attend_to(self, memory: KeysValues, hidden_ND: Tensor, layout: Layout, bias_RHTS: Tensor) -> Tensor:
        (queries_RHTK,) = self._project(self.norm(hidden_ND), layout, self.query)
        return self._join(self._mix(queries_RHTK, memory, bias_RHTS), layout)

    def _project(self, hidden_ND: Tensor, layout: Layout, *linears: nn.Linear) -> tuple[Tensor, ...]:
        if all(isinstance(linear, nn.Linear) for linear in linears):
            # One product for speed, but separate parameters, since Adafactor and Muon treat each matrix as a whole.
            projected = F.linear(hidden_ND, torch.cat([linear.weight for linear in linears]))
        else:  # with LoRA, there is more to each than its weight
            projected = torch.cat([linear(hidden_ND) for linear in linears], dim=1)
        parts_RLHK = layout.to_rows(projected).unflatten(2, (len(linears), self.heads, -1)).unbind(2)
        return tuple(part.transpose(1, 2) for part in parts_RLHK)

    def _mix(self, queries_RHTK: Tensor, seen: KeysValues, bias_RHTS: Tensor) -> Tensor:
        if self.watched is not None:
            self.watched.append((queries_RHTK @ seen.keys_RHSK.mT + bias_RHTS).softmax(-1))
        dropout = self.dropout if self.training else 0.0
        # The fused CPU kernel takes neither a learned bias nor dropout, and torch's fallback is slower than this.
        cannot_fuse = queries_RHTK.is_cpu and (bias_RHTS.requires_grad or dropout)
        # With one key, the queries' gradient is zero. Fused, it is rounding error, which Adafactor and Muon scale up.
        if cannot_fuse or (self.training and seen.keys_RHSK.shape[2] == 1):
            weights_RHTS = (queries_RHTK @ seen.keys_RHSK.mT).add_(bias_RHTS).softmax(-1)
            return F.dropout(weights_RHTS, dropout) @ seen.values_RHSK
        return F.scaled_dot_product_attention(queries_RHTK, *seen, bias_RHTS, dropout, scale=1.0)

    def _join(self, mixed_RHTK: Tensor, layout: Layout) -> Tensor:
        return self.output(layout.to_flat(mixed_RHTK.transpose(1, 2).flatten(2)))


@contextmanager
def watching(layers: Iterable[nn.Module]) -> Iterator[list[Tensor]]:
    """Collects the weights, shaped RHTS, of each time that one of these attends."""
    found: list[Tensor] = []
    attentions = [cast(Attention, layer) for layer in layers]
    try:
        for attention in attentions:
            attention.watched = found
        yield found
    finally:
        for attention in attentions:
            attention.watched = None

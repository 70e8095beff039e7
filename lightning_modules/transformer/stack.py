"""A stack of T5 layers: RMS norm before each sub-layer, no biases, one position table for all."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from lightning_modules.architectures.config import ModelConfig
from lightning_modules.transformer.attention import Attention, KeysValues, additive_mask, projection
from lightning_modules.transformer.layout import Layout
from lightning_modules.transformer.norm import RMSNorm
from lightning_modules.transformer.positions import PositionBias

Cache = dict[int, KeysValues]
"""What each layer's self-attention has seen so far."""


class Memory(NamedTuple):
    """The encoder's output, as each decoder layer reads it."""

    layers: list[KeysValues]
    mask_R1TS: Tensor

    def rows(self, rows: Tensor) -> "Memory":
        return Memory([layer.rows(rows) for layer in self.layers], self.mask_R1TS[rows])


class FeedForward(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.norm = RMSNorm(config.d_model)
        self.widen = projection(config.d_model, config.d_ff)
        self.dropout = nn.Dropout(config.dropout)
        self.narrow = projection(config.d_ff, config.d_model)

    def forward(self, hidden_ND: Tensor) -> Tensor:
        return self.narrow(self.dropout(self.widen(self.norm(hidden_ND)).relu_()))


class Stack(nn.Module):
    def __init__(self, config: ModelConfig, depth: int, two_way: bool, cross_attention: bool = False) -> None:
        super().__init__()
        self.positions = PositionBias(config, two_way)
        self.self_attention = nn.ModuleList(Attention(config) for _ in range(depth))
        self.cross_attention = nn.ModuleList(Attention(config) for _ in range(depth if cross_attention else 0))
        self.feed_forward = nn.ModuleList(FeedForward(config) for _ in range(depth))
        self.norm = RMSNorm(config.d_model)
        self.dropout = nn.Dropout(config.dropout)

    def share_weights_of(self, other: "Stack") -> None:
        """Share all but cross-attention. Each stack still reads the position table in its own direction."""
        self.positions.table = other.positions.table
        self.self_attention = other.self_attention
        self.feed_forward = other.feed_forward
        self.norm = other.norm

    def remember(self, encoded_MD: Tensor, layout: Layout, visible_RTS: Tensor) -> Memory:
        layers = [cast(Attention, attention).keys_values(encoded_MD, layout) for attention in self.cross_attention]
        return Memory(layers, _in_attention_precision(additive_mask(visible_RTS)))

    def forward(
        self,
        hidden_ND: Tensor,
        layout: Layout,
        visible_RTS: Tensor,
        memory: Memory | None = None,
        cache: Cache | None = None,
    ) -> Tensor:
        """A `cache` is read and extended in place."""
        bias_RHTS = _in_attention_precision(self.positions(*visible_RTS.shape[1:]) + additive_mask(visible_RTS))
        hidden_ND = self.dropout(hidden_ND)
        for layer, feed_forward in enumerate(self.feed_forward):
            attention = cast(Attention, self.self_attention[layer])
            update_ND, seen = attention.attend_to_self(hidden_ND, layout, bias_RHTS, (cache or {}).get(layer))
            if cache is not None:
                cache[layer] = seen
            hidden_ND = hidden_ND + self.dropout(update_ND)
            if memory is not None:
                attention = cast(Attention, self.cross_attention[layer])
                update_ND = attention.attend_to(memory.layers[layer], hidden_ND, layout, memory.mask_R1TS)
                hidden_ND = hidden_ND + self.dropout(update_ND)
            hidden_ND = hidden_ND + self.dropout(feed_forward(hidden_ND))
        return self.dropout(self.norm(hidden_ND))


def _in_attention_precision(bias: Tensor) -> Tensor:
    """Cast once for the stack; autocast would keep a copy for each layer."""
    device = bias.device.type
    return bias.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else bias

"""A stack of T5 layers: RMS norm before each sub-layer, no biases, the same positions for all."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from lightning_modules.architectures.config import ModelConfig
from lightning_modules.transformer.attention import Attention, KeysValues, Sight, additive_mask
from lightning_modules.transformer.feed_forward import FeedForward
from lightning_modules.transformer.layout import Layout
from lightning_modules.transformer.norm import RMSNorm
from lightning_modules.transformer.positions import PositionBias, PositionVectors
from lightning_modules.transformer.rotary import Rotation
from lightning_modules.transformer.windows import Windows

Cache = dict[int, KeysValues]
"""What each layer's self-attention has seen so far."""


class Memory(NamedTuple):
    """The encoder's output, as each decoder layer reads it."""

    layers: list[KeysValues]
    mask_R1TS: Tensor

    def rows(self, rows: Tensor) -> "Memory":
        return Memory([layer.rows(rows) for layer in self.layers], self.mask_R1TS[rows])


class Stack(nn.Module):
    def __init__(self, config: ModelConfig, depth: int, two_way: bool, cross_attention: bool = False) -> None:
        super().__init__()
        self.positions: PositionBias | PositionVectors | None = None
        if config.positions != "rotary":
            self.positions = (
                PositionBias(config, two_way) if config.positions == "relative" else PositionVectors(config)
            )
        self.head_width = config.attention_width // config.heads
        self.self_attention = nn.ModuleList(Attention(config) for _ in range(depth))
        self.cross_attention = nn.ModuleList(Attention(config) for _ in range(depth if cross_attention else 0))
        self.feed_forward = nn.ModuleList(
            FeedForward(config.d_model, config.d_ff, config.dropout, config.feed_forward) for _ in range(depth)
        )
        self.norm = RMSNorm(config.d_model)
        self.dropout = nn.Dropout(config.dropout)
        self.local_radius = config.local_radius
        self.recomputes = False

    def share_weights_of(self, other: "Stack") -> None:
        """Share all but cross-attention. Each stack still reads the position table in its own direction."""
        if self.positions and other.positions:
            self.positions.table = other.positions.table
        self.self_attention = other.self_attention
        self.feed_forward = other.feed_forward
        self.norm = other.norm

    def layers_from_top(self) -> list[list[nn.Parameter]]:
        """The final norm counts as part of the top layer, and the position table, which all read, of the bottom one."""
        kinds = [kind for kind in (self.self_attention, self.cross_attention, self.feed_forward) if len(kind)]
        layers = [list(nn.ModuleList(sub_layers).parameters()) for sub_layers in zip(*kinds, strict=True)]
        layers[-1].append(self.norm.weight)
        if self.positions:
            layers[0].extend(self.positions.parameters())
        return layers[::-1]

    def remember(self, encoded_MD: Tensor, layout: Layout, visible_RTS: Tensor) -> Memory:
        layers = [cast(Attention, attention).keys_values(encoded_MD, layout) for attention in self.cross_attention]
        return Memory(layers, _in_attention_precision(additive_mask(visible_RTS)))

    def visible_to_encoder(self, layout: Layout) -> Tensor:
        visible_RLL = layout.same_example(layout)
        return visible_RLL.tril(self.local_radius).triu(-self.local_radius) if self.local_radius else visible_RLL

    def encode(self, hidden_ND: Tensor, layout: Layout) -> Tensor:
        """Each token sees its whole example, or as far as `local_radius`."""
        radius, length = self.local_radius, layout.examples_RL.shape[1]
        if isinstance(self.positions, PositionVectors):
            hidden_ND = hidden_ND + self.positions(layout, None)
        if radius and length > 3 * radius:
            windows = Windows(radius, length)
            return self._layers(hidden_ND, layout, self._sight(windows.visible(layout), windows))
        return self._layers(hidden_ND, layout, self._sight(self.visible_to_encoder(layout)))

    def forward(
        self,
        hidden_ND: Tensor,
        layout: Layout,
        visible_RTS: Tensor,
        memory: Memory | None = None,
        cache: Cache | None = None,
    ) -> Tensor:
        """A `cache` is read and extended in place."""
        if isinstance(self.positions, PositionVectors):
            hidden_ND = hidden_ND + self.positions(layout, visible_RTS)
        return self._layers(hidden_ND, layout, self._sight(visible_RTS), memory, cache)

    def _layers(
        self, hidden_ND: Tensor, layout: Layout, sight: Sight, memory: Memory | None = None, cache: Cache | None = None
    ) -> Tensor:
        hidden_ND = self.dropout(hidden_ND)
        for layer in range(len(self.feed_forward)):
            if self.recomputes and torch.is_grad_enabled():
                hidden_ND = checkpoint(self._layer, layer, hidden_ND, layout, sight, memory, None, use_reentrant=False)
            else:
                hidden_ND = self._layer(layer, hidden_ND, layout, sight, memory, cache)
        return self.dropout(self.norm(hidden_ND))

    def _layer(
        self, layer: int, hidden_ND: Tensor, layout: Layout, sight: Sight, memory: Memory | None, cache: Cache | None
    ) -> Tensor:
        attention = cast(Attention, self.self_attention[layer])
        update_ND, seen = attention.attend_to_self(hidden_ND, layout, sight, (cache or {}).get(layer))
        if cache is not None:
            cache[layer] = seen
        hidden_ND = hidden_ND + self.dropout(update_ND)
        if memory is not None:
            attention = cast(Attention, self.cross_attention[layer])
            update_ND = attention.attend_to(memory.layers[layer], hidden_ND, layout, memory.mask_R1TS)
            hidden_ND = hidden_ND + self.dropout(update_ND)
        feed_forward = cast(FeedForward, self.feed_forward[layer])
        hidden_ND = hidden_ND + self.dropout(feed_forward(hidden_ND))
        if feed_forward.adapter is not None:
            hidden_ND = hidden_ND + self.dropout(feed_forward.adapter(hidden_ND))
        return hidden_ND

    def _sight(self, visible_RTS: Tensor, windows: Windows | None = None) -> Sight:
        mask_R1TS, device = additive_mask(visible_RTS), visible_RTS.device
        queries, keys = (windows.length, windows.length) if windows else visible_RTS.shape[1:]
        if isinstance(self.positions, PositionBias):
            bias_HTS = self.positions.at(windows.offsets(device)) if windows else self.positions(queries, keys)
            return Sight(_in_attention_precision(bias_HTS + mask_R1TS), None, windows)
        rotation = None if self.positions else Rotation.of_last(queries, keys, self.head_width, device)
        return Sight(_in_attention_precision(mask_R1TS), rotation, windows)


def _in_attention_precision(bias: Tensor) -> Tensor:
    """Cast once for the stack; autocast would keep a copy for each layer."""
    device = bias.device.type
    return bias.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else bias

"""How a recurrent decoder looks back at the source."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from lightning_modules.architectures.config import ModelConfig
from lightning_modules.transformer.attention import HIDDEN
from lightning_modules.transformer.layout import NO_EXAMPLE, Layout


class Memory(NamedTuple):
    """The encoded source, one example a row."""

    values_BSE: Tensor
    keys_BSD: Tensor
    mask_BS: Tensor
    coverage_BS: Tensor
    """The attention that each position has had so far. It stays 0 in a model without coverage."""

    def rows(self, rows: Tensor) -> "Memory":
        return Memory(*(each[rows] for each in self))


class Look(NamedTuple):
    """What the decoder saw at each of its tokens."""

    context_NE: Tensor
    weights_NS: Tensor
    overlap: Tensor | float
    """The coverage loss: attention that went where attention had already been, summed over the tokens."""


class SourceAttention(nn.Module):
    """A score is v . tanh(W_h h + W_s s + w_c coverage), or with `dot` attention s . W_h h."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, is_additive = config.d_model, config.attention == "additive"
        self.key = nn.Linear(2 * width, width, bias=False)
        self.query = nn.Linear(width, width) if is_additive else None
        self.score_D = _vector(width) if is_additive else None
        self.coverage_D = _vector(width) if config.coverage else None

    def remember(self, encoded_ME: Tensor, layout: Layout) -> Memory:
        mask_BS = torch.where(layout.examples_RL == NO_EXAMPLE, HIDDEN, 0.0)
        return Memory(
            layout.to_rows(encoded_ME), layout.to_rows(self.key(encoded_ME)), mask_BS, torch.zeros_like(mask_BS)
        )

    def forward(self, states_ND: Tensor, layout: Layout, memory: Memory) -> tuple[Look, Memory]:
        queries_BTD = layout.to_rows(self.query(states_ND) if self.query else states_ND)
        overlap: Tensor | float = 0.0
        if self.coverage_D is None:
            weights_BTS = self._weights(queries_BTD, memory.keys_BSD, memory.mask_BS)
        else:
            coverage_BS, steps = memory.coverage_BS, []
            is_real_BT1 = (layout.examples_RL != NO_EXAMPLE)[:, :, None]
            for query_B1D, is_real_B1 in zip(queries_BTD.split(1, dim=1), is_real_BT1.unbind(1), strict=True):
                keys_BSD = memory.keys_BSD + coverage_BS[:, :, None] * self.coverage_D
                steps.append(weights_BS := self._weights(query_B1D, keys_BSD, memory.mask_BS)[:, 0] * is_real_B1)
                overlap = overlap + torch.minimum(weights_BS, coverage_BS).sum()
                coverage_BS = coverage_BS + weights_BS
            weights_BTS, memory = torch.stack(steps, dim=1), memory._replace(coverage_BS=coverage_BS)
        return Look(layout.to_flat(weights_BTS @ memory.values_BSE), layout.to_flat(weights_BTS), overlap), memory

    def _weights(self, queries_BTD: Tensor, keys_BSD: Tensor, mask_BS: Tensor) -> Tensor:
        if self.score_D is None:
            scores_BTS = queries_BTD @ keys_BSD.mT
        else:
            scores_BTS = (queries_BTD[:, :, None] + keys_BSD[:, None]).tanh_() @ self.score_D
        return (scores_BTS + mask_BS[:, None]).softmax(-1)


def _vector(width: int) -> nn.Parameter:
    """Drawn as a row of a linear layer is."""
    return nn.Parameter(torch.empty(width).uniform_(-(width**-0.5), width**-0.5))

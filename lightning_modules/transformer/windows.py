"""Local attention, as in LongT5: a token sees those within a radius, so cost grows in step with the length.

Rows are cut into blocks as long as the radius. A block's queries meet the keys of that block and of both neighbours.
Tensor names: W the blocks of all rows, T a block's length, S three times that.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_modules.transformer.layout import NO_EXAMPLE, Layout


class Windows(NamedTuple):
    radius: int
    length: int
    """Of a row."""

    def offsets(self, device: torch.device) -> Tensor:
        """Each key's position minus the query's, shaped TS."""
        return (
            torch.arange(-self.radius, 2 * self.radius, device=device)
            - torch.arange(self.radius, device=device)[:, None]
        )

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

"""Rotary positions (Su et al. 2021)."""

from typing import NamedTuple

import torch
from torch import Tensor

BASE = 10_000


class Rotation(NamedTuple):
    """Turns each pair of a head's numbers, i and i + K/2, by an angle that grows with the token's position.

    Attention sees only the difference between two positions. So a token's place in its row serves as its position,
    whatever padding or other examples come before it.
    """

    cosines_TK: Tensor
    signed_sines_TK: Tensor

    @classmethod
    def of_last(cls, queries: int, keys: int, head_width: int, device: torch.device) -> "Rotation":
        """For queries that are the last of the keys."""
        # In single precision, a late position's angle would be off by more than the rest of the model's rounding.
        speeds = BASE ** -(torch.arange(0, head_width, 2, dtype=torch.float64, device=device) / head_width)
        angles = torch.arange(keys - queries, keys, device=device)[:, None] * speeds
        cosines, sines = angles.cos().float(), angles.sin().float()
        return cls(torch.cat([cosines, cosines], dim=1), torch.cat([-sines, sines], dim=1))

    def __call__(self, heads_RHTK: Tensor) -> Tensor:
        partners_RHTK = heads_RHTK.roll(heads_RHTK.shape[-1] // 2, dims=-1)
        return (heads_RHTK * self.cosines_TK + partners_RHTK * self.signed_sines_TK).to(heads_RHTK.dtype)

"""Dropout. On a CPU, torch draws its mask ten times more slowly than this, and keeps it in four times the memory."""

from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

LEVELS = 2**16
"""A rate is rounded to a multiple of one in so many, and what is kept is scaled by the rounded rate."""


class Dropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.p) if self.training else values


def dropout(values: Tensor, rate: float) -> Tensor:
    """The mask follows from torch's generator, so seeding that decides it."""
    if not rate:
        return values
    if not values.is_cpu or torch.compiler.is_compiling():
        return F.dropout(values, rate)
    return _Masking.apply(values, Mask.draw(values.shape, rate))


class Mask(NamedTuple):
    kept: Tensor
    """As bytes, which torch converts faster than booleans."""
    scale: float

    @classmethod
    def draw(cls, shape: torch.Size, rate: float) -> "Mask":
        dropped_levels, count = min(round(rate * LEVELS), LEVELS - 1), shape.numel()
        bits = np.random.SFC64(int(torch.empty((), dtype=torch.int64).random_())).random_raw(-(-count // 4))
        is_kept = bits.view(np.uint16)[:count] >= dropped_levels
        return cls(torch.from_numpy(is_kept.view(np.uint8)).view(shape), LEVELS / (LEVELS - dropped_levels))

    def __call__(self, values: Tensor) -> Tensor:
        return self.kept.to(values.dtype).mul_(values).mul_(self.scale)


class _Masking(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, mask: Mask) -> Tensor:
        ctx.save_for_backward(mask.kept)
        ctx.scale = mask.scale
        return mask(values)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return Mask(ctx.saved_tensors[0], ctx.scale)(gradient), None

"""The sub-layers that work on each token alone."""

from collections.abc import Callable
from functools import partial

import torch.nn.functional as F
from torch import Tensor, nn

from lightning_modules.kernels.dropout import Dropout
from lightning_modules.kernels.norm import RMSNorm
from lightning_modules.transformer.attention import projection

_GATES: dict[str, Callable[[Tensor], Tensor]] = {"geglu": partial(F.gelu, approximate="tanh"), "swiglu": F.silu}


class FeedForward(nn.Module):
    def __init__(self, d_model: int, width: int, dropout: float, kind: str = "relu") -> None:
        super().__init__()
        self.kind = kind
        self.norm = RMSNorm(d_model)
        self.gate = None if kind == "relu" else projection(d_model, width)
        self.widen = projection(d_model, width)
        self.dropout = Dropout(dropout)
        self.narrow = projection(width, d_model)
        # The stack runs it as the next sub-layer. It is kept here so that stacks that share this one share it too.
        self.adapter: Adapter | None = None

    def forward(self, hidden_ND: Tensor) -> Tensor:
        normed_ND = self.norm(hidden_ND)
        wide = self.widen(normed_ND)
        if self.gate is None:  # in this order, the ReLU and `narrow` keep the same tensor for the backward pass
            return self.narrow(self.dropout(wide).relu_())
        return self.narrow(self.dropout(wide * _GATES[self.kind](self.gate(normed_ND))))


class Adapter(nn.Module):
    """Adds nothing until it is trained."""

    def __init__(self, d_model: int, size: int, dropout: float) -> None:
        super().__init__()
        self.norm = RMSNorm(d_model)
        self.down = projection(d_model, size)
        self.dropout = Dropout(dropout)
        self.up = nn.Linear(size, d_model, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, hidden_ND: Tensor) -> Tensor:
        return self.up(self.dropout(self.down(self.norm(hidden_ND)).relu_()))

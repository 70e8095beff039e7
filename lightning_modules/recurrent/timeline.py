"""The order in which an LSTM reads a flat list of tokens: every first token, every second one, and so on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Timeline(NamedTuple):
    forwards_N: Tensor
    """Where in the flat list each token of that order is. Within a time step, longer examples come first."""
    backwards_N: Tensor
    """The same, with each example read from its end."""
    longest_first_B: Tensor
    sizes: tuple[int, ...]
    """How many examples have a token at each time step."""

    @classmethod
    def of(cls, lengths: Sequence[int]) -> "Timeline":
        lengths_B = np.array(lengths)
        longest_first_B, ends_B = np.argsort(-lengths_B, kind="stable"), lengths_B.cumsum()
        is_real_TB = np.arange(lengths_B.max())[:, None] < lengths_B[longest_first_B]
        times_N, ranks_N = is_real_TB.nonzero()
        examples_N = longest_first_B[ranks_N]
        orders = ((ends_B - lengths_B)[examples_N] + times_N, ends_B[examples_N] - 1 - times_N, longest_first_B)
        forwards, backwards, longest_first = map(torch.from_numpy, orders)
        return cls(forwards, backwards, longest_first, tuple(is_real_TB.sum(1).tolist()))

    @classmethod
    def one_step(cls, examples: int, device: torch.device) -> "Timeline":
        in_order = torch.arange(examples, device=device)
        return cls(in_order, in_order, in_order, (examples,))

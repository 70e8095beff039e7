"""The special ids of a T5 vocabulary."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.int64]
"""In a pair, -1 - k stands for the k-th unknown word of the input. A model that cannot copy takes it for UNKNOWN."""

PAD = 0  # also the token that decoding starts from
EOS = 1
UNKNOWN = 2
FIRST_PIECE = 3
SENTINELS = 100


@dataclass(frozen=True)
class Vocabulary:
    """Ids 0, 1 and 2 are padding, end and unknown. `size` includes the sentinels, which count down from the top."""

    size: int
    sentinels: int = SENTINELS
    sentence_ends: tuple[int, ...] = ()
    """The pieces that end a sentence."""

    @property
    def mask(self) -> int:
        return self.size - 1

    def is_sentinel(self, tokens: Tokens) -> NDArray[np.bool_]:
        return tokens >= self.size - self.sentinels

    def sentinel(self, numbers: Tokens) -> Tokens:
        """Numbers count from 0. Past the last sentinel, T5's own code runs on into word pieces; this raises."""
        if (needed := numbers.max(initial=-1) + 1) > self.sentinels:
            raise ValueError(f"an example needs {needed} sentinels, but the vocabulary has {self.sentinels}")
        return self.size - 1 - numbers


class Rows(NamedTuple):
    """How many ids a model reads in a source, and how many it can write."""

    source: int
    target: int

    @classmethod
    def of(cls, rows: "int | Rows") -> "Rows":
        return cls(rows, rows) if isinstance(rows, int) else rows


def with_eos(tokens: Tokens) -> Tokens:
    return np.concatenate([tokens, [EOS]])


def embedding_rows(vocabulary_size: int) -> int:
    """Matrix multiplication is fastest on multiples of 64: T5's 32,100 ids get 32,128 rows."""
    return -(-vocabulary_size // 64) * 64

"""The special ids of a T5 vocabulary."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.int64]

PAD = 0  # also the token that decoding starts from
EOS = 1
FIRST_PIECE = 3  # 2 is the unknown token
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

    def sentinel(self, numbers: Tokens) -> Tokens:
        """Numbers count from 0. Past the last sentinel, T5's own code runs on into word pieces; this raises."""
        if (needed := numbers.max(initial=-1) + 1) > self.sentinels:
            raise ValueError(f"an example needs {needed} sentinels, but the vocabulary has {self.sentinels}")
        return self.size - 1 - numbers


def with_eos(tokens: Tokens) -> Tokens:
    return np.concatenate([tokens, [EOS]])


def embedding_rows(vocabulary_size: int) -> int:
    """Matrix multiplication is fastest on multiples of 64: T5's 32,100 ids get 32,128 rows."""
    return -(-vocabulary_size // 64) * 64

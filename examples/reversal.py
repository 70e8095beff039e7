"""An objective: `pretrain.objective: {name: reversal.py:ReverseSpans, length: 4}`."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from lightning_modules import Pair, Vocabulary
from lightning_modules.objectives import Objective


@dataclass(frozen=True)
class ReverseSpans(Objective):
    """Turn some spans round; the target is the original.

    a b c d e f  ->  c b a d e f | a b c d e f
    """

    length: int = 3
    rate: float = 0.3

    def __call__(self, tokens: np.ndarray, rng: Generator, vocabulary: Vocabulary) -> Pair:
        spans = np.split(tokens, range(self.length, len(tokens), self.length))
        inputs = np.concatenate([span[::-1] if rng.random() < self.rate else span for span in spans])
        return Pair(inputs=inputs, targets=tokens)

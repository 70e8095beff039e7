"""Objectives that continue a text."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from lightning_modules.objectives.objective import Objective, Pair
from lightning_modules.vocabulary import Tokens, Vocabulary

FIRST_TARGETS = 4
"""Later ones follow mostly from the targets before them, so the input gain leaves them out."""


@dataclass(frozen=True)
class PrefixLM(Objective):
    """Cut the text at a random point; the target is the rest.

    a b c d e  ->  a b | c d e
    """

    crosses_documents: ClassVar[bool] = False

    def hidden_targets(self, pair: Pair, vocabulary: Vocabulary) -> NDArray[np.bool_]:
        return np.arange(len(pair.targets)) < FIRST_TARGETS

    def __call__(self, tokens: Tokens, rng: Generator, vocabulary: Vocabulary) -> Pair:
        cut = rng.integers(1, len(tokens))
        return Pair(inputs=tokens[:cut], targets=tokens[cut:])


@dataclass(frozen=True)
class LM(Objective):
    """Predict every token from those before it. An encoder gets nothing to read.

    a b c d e  ->  | a b c d e
    """

    def __call__(self, tokens: Tokens, rng: Generator, vocabulary: Vocabulary) -> Pair:
        return Pair(inputs=tokens[:0], targets=tokens)

"""Objectives that continue a text."""

from dataclasses import dataclass
from typing import ClassVar

from numpy.random import Generator

from lightning_modules.objectives.objective import Objective, Pair
from lightning_modules.vocabulary import Tokens, Vocabulary


@dataclass(frozen=True)
class PrefixLM(Objective):
    """Cut the text at a random point; the target is the rest.

    a b c d e  ->  a b | c d e
    """

    crosses_documents: ClassVar[bool] = False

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

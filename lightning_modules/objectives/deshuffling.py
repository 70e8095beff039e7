"""Putting shuffled text back in order."""

from dataclasses import dataclass
from typing import ClassVar

from numpy.random import Generator

from lightning_modules.objectives.objective import Objective, Pair
from lightning_modules.vocabulary import Tokens, Vocabulary


@dataclass(frozen=True)
class Deshuffling(Objective):
    """Shuffle all tokens; the target is the original.

    a b c d e  ->  d a e c b | a b c d e
    """

    crosses_documents: ClassVar[bool] = False

    def __call__(self, tokens: Tokens, rng: Generator, vocabulary: Vocabulary) -> Pair:
        return Pair(inputs=rng.permutation(tokens), targets=tokens)

"""Language modelling that also learns to fill a gap (Bavarian et al., arXiv 2207.14255)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from lightning_modules.checks import SettingError
from lightning_modules.objectives.language_modeling import FIRST_TARGETS
from lightning_modules.objectives.objective import Objective, Pair
from lightning_modules.vocabulary import Tokens, Vocabulary

MARKERS = 3
SHORTEST_INPUT = MARKERS + 3  # with two tokens of text and the end token
SPM_SHARE = 0.5


@dataclass(frozen=True)
class FillInTheMiddle(Objective):
    """Cut a share of the texts at two random points; the target is the middle. The rest are plain language modelling.

    a b c d e  ->  PRE a SUF d e MID | b c     prefix, suffix, middle (PSM)
                   PRE SUF d e MID a | b c     suffix, prefix, middle (SPM)
                                     | a b c d e

    The two orders are equally likely, and any part may be empty. The markers are the first three sentinels.
    """

    rate: float = 0.5

    def __post_init__(self) -> None:
        if not 0 < self.rate <= 1:
            raise SettingError(f"rate is {self.rate}, but must be above 0 and at most 1 (write 50% as 0.5).", "rate")

    def raw_length(self, input_length: int) -> int:
        """With an empty middle, the inputs hold all of the text."""
        if input_length < SHORTEST_INPUT:
            raise SettingError(
                f"fill_in_the_middle needs an input_length of at least {SHORTEST_INPUT}, not {input_length}."
            )
        return input_length - 1 - MARKERS

    def sentinels_needed(self, input_length: int) -> int:
        return MARKERS

    def hidden_targets(self, pair: Pair, vocabulary: Vocabulary) -> NDArray[np.bool_]:
        return np.arange(len(pair.targets)) < FIRST_TARGETS

    def __call__(self, tokens: Tokens, rng: Generator, vocabulary: Vocabulary) -> Pair:
        if rng.random() >= self.rate:
            return Pair(inputs=tokens[:0], targets=tokens)
        prefix, middle, suffix = np.split(tokens, np.sort(rng.integers(len(tokens) + 1, size=2)))
        pre, suf, mid = vocabulary.sentinel(np.arange(MARKERS))[:, None]
        parts = [pre, suf, suffix, mid, prefix] if rng.random() < SPM_SHARE else [pre, prefix, suf, suffix, mid]
        return Pair(inputs=np.concatenate(parts), targets=middle)

"""UL2's mixture of denoisers (Tay et al., arXiv 2205.05131)."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lightning_modules.checks import SettingError
from lightning_modules.objectives.objective import Objective, Pair
from lightning_modules.objectives.spans import SpanCorruption
from lightning_modules.vocabulary import Tokens, Vocabulary

SHORTEST_INPUT = 4  # the mode token, a clean token, a sentinel and the end token


class Mode(NamedTuple):
    share: float
    denoisers: list[SpanCorruption]
    """Equally likely."""


# Re-implementations disagree on the shares; these are the ones that one of them uses.
MODES = {
    "R": Mode(0.4, [SpanCorruption(0.15, 3), SpanCorruption(0.15, 8)]),
    "X": Mode(0.4, [SpanCorruption(0.5, 3), SpanCorruption(0.5, 8), SpanCorruption(0.15, 64), SpanCorruption(0.5, 64)]),
    # Spans without a limit give a single one, and the last span always ends the text.
    "S": Mode(0.2, [SpanCorruption(0.25, math.inf)]),
}


@dataclass(frozen=True)
class UL2(Objective):
    """Corrupt spans in one of three modes, and name the mode in front: regular, extreme or sequential.

    a b c d e f g h  ->  R a b X d e f g Y | X c Y h
                         S a b c d e f X   | X g h

    The mode tokens are the vocabulary's last three sentinels, which no span uses. Where the inputs are too short for
    a denoiser's spans, it makes one span of all its noise.
    """

    def raw_length(self, input_length: int) -> int:
        """Enough for the denoisers that hide half of the text."""
        if input_length < SHORTEST_INPUT:
            raise SettingError(f"ul2 needs an input_length of at least {SHORTEST_INPUT}, not {input_length}.")
        return 2 * (input_length - 2)

    def sentinels_needed(self, input_length: int) -> int:
        room = _room(self.raw_length(input_length))
        return len(MODES) + max(each.sentinels_needed(room) for mode in MODES.values() for each in mode.denoisers)

    def __call__(self, tokens: Tokens, rng: Generator, vocabulary: Vocabulary) -> Pair:
        modes = list(MODES.values())
        number = rng.choice(len(modes), p=[mode.share for mode in modes])
        denoiser = modes[number].denoisers[rng.integers(len(modes[number].denoisers))]
        # Each reads what fills the inputs, which is half of the text or more: from either end, so that all gets read.
        length = denoiser.raw_length(_room(len(tokens)))
        text = tokens[:length] if rng.random() < 0.5 else tokens[-length:]
        inputs, targets = denoiser(text, rng, replace(vocabulary, sentinels=vocabulary.sentinels - len(MODES)))
        mode_token = vocabulary.sentinel(np.array([vocabulary.sentinels - 1 - number]))
        return Pair(np.concatenate([mode_token, inputs]), targets)


def _room(raw_length: int) -> int:
    """The input length that reads this much text, less the mode token."""
    return max(math.ceil(raw_length / 2) + 2, SHORTEST_INPUT) - 1

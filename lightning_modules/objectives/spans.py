"""Objectives that swap runs of tokens for sentinels."""

import math
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from lightning_modules.checks import SettingError, require_at_least
from lightning_modules.objectives.objective import Denoising, Pair
from lightning_modules.vocabulary import Tokens, Vocabulary

LEAST_INPUT_GAIN = 0.5
MOST_SHRINKING = 100
RARE_DEVIATIONS = 4.27  # a normal variable lies this far above its mean once in 100,000 draws
SKEW_MARGIN = 4  # covers the heavier tail of a small count, and the sentinel that closes the targets


@dataclass(frozen=True)
class ReplaceSpans(Denoising):
    """T5's baseline: choose tokens independently, and put one sentinel in place of each run of them.

    a b c d e  ->  a X d e | X b c Y

    The number of runs is random. Fewer than one draw in 100,000 needs more than `sentinels_needed`, and a draw that
    needs more sentinels than the vocabulary has is drawn again.
    """

    @property
    def least_input_gain(self) -> float:
        return LEAST_INPUT_GAIN

    def sentinels_needed(self, input_length: int) -> int:
        length, opening = self.raw_length(input_length), self.rate * (1 - self.rate)
        mean, variance = length * opening, length * opening * (1 - 3 * opening)
        rare = math.ceil(mean + RARE_DEVIATIONS * math.sqrt(variance)) + SKEW_MARGIN
        return min(rare, math.ceil(length / 2))

    def __call__(self, tokens: Tokens, rng: Generator, vocabulary: Vocabulary) -> Pair:
        while True:
            chosen = rng.random(len(tokens)) < self.rate
            # Chosen and clean runs alternate, and the more numerous kind decides.
            if np.count_nonzero(chosen[1:] != chosen[:-1]) // 2 + 1 <= vocabulary.sentinels:
                return sentinel_pair(tokens, chosen, vocabulary)
            # With too few sentinels, drawing again would bend the rate, and might never end.
            self.require_sentinels(len(tokens) + 1, vocabulary.sentinels)


@dataclass(frozen=True)
class SpanCorruption(Denoising):
    """The released T5 models' objective: fixed numbers of noise tokens and spans, at random places.

    a b c d e f  ->  a X d e Y | X b c Y f
    """

    mean_span: float = 3.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(self, 1, "mean_span")

    @property
    def least_input_gain(self) -> float:
        """The input tells mostly about a span's ends, so long spans gain less a token."""
        return LEAST_INPUT_GAIN * min(1, 3 / self.mean_span)

    def raw_length(self, input_length: int) -> int:
        return span_lengths(input_length, self.rate, self.mean_span)[0]

    def sentinels_needed(self, input_length: int) -> int:
        return span_counts(self.raw_length(input_length), self.rate, self.mean_span)[1]

    def __call__(self, tokens: Tokens, rng: Generator, vocabulary: Vocabulary) -> Pair:
        noise, spans = span_counts(len(tokens), self.rate, self.mean_span)
        # Only a corpus shorter than one example gets here with too few clean tokens.
        spans = min(spans, len(tokens) - noise)
        clean_then_noise = np.stack([_divide(len(tokens) - noise, spans, rng), _divide(noise, spans, rng)], axis=1)
        chosen = np.repeat(np.tile([False, True], spans), clean_then_noise.ravel())
        return sentinel_pair(tokens, chosen, vocabulary)


def sentinel_pair(tokens: Tokens, chosen: NDArray[np.bool_], vocabulary: Vocabulary) -> Pair:
    """Each side keeps its own tokens, and has one sentinel for each run of the other's."""
    opens_run = np.empty_like(chosen)
    opens_run[:1] = True
    np.not_equal(chosen[1:], chosen[:-1], out=opens_run[1:])
    marks = np.empty_like(tokens)
    marks[opens_run] = _sentinels_of_runs(np.count_nonzero(opens_run), vocabulary)
    return Pair(
        np.where(chosen, marks, tokens)[opens_run | ~chosen], np.where(chosen, tokens, marks)[opens_run | chosen]
    )


def span_counts(length: int, rate: float, mean_span: float) -> tuple[int, int]:
    """Noise tokens and spans in a text. Halves round to the even number, as in T5."""
    noise = min(max(round(length * rate), 1), length - 1)
    return noise, max(round(noise / mean_span), 1)


@cache
def span_lengths(input_length: int, rate: float, mean_span: float) -> tuple[int, int]:
    """The raw length whose corrupted text fills `input_length`, and the target's length. End tokens count."""

    def lengths(raw: int) -> tuple[int, int]:
        noise, spans = span_counts(raw, rate, mean_span)
        return raw - noise + spans + 1, noise + spans + 1

    if 1 - rate + rate / mean_span < 1 / MOST_SHRINKING:
        raise SettingError(
            f"a rate of {rate} with a mean_span of {mean_span} shrinks a text more than {MOST_SHRINKING} times. "
            "Lower the rate or shorten the spans.",
            "rate",
            "mean_span",
        )
    raw = input_length - 1
    while lengths(raw + 1)[0] <= input_length:
        raw += 1
    if rate == 0.5 and lengths(raw)[1] > lengths(raw)[0]:
        raw -= 1
    noise, spans = span_counts(raw, rate, mean_span)
    if spans > raw - noise:
        raise SettingError(
            f"a rate of {rate} with a mean_span of {mean_span} needs {spans} spans, but leaves only {raw - noise} "
            "clean tokens to part them. Lower the rate or lengthen the spans.",
            "rate",
            "mean_span",
        )
    return raw, lengths(raw)[1]


@lru_cache(maxsize=1024)
def _sentinels_of_runs(runs: int, vocabulary: Vocabulary) -> Tokens:
    """Chosen and clean runs alternate, and each kind counts for itself."""
    return vocabulary.sentinel(np.arange(runs) // 2)


def _divide(total: int, parts: int, rng: Generator) -> Tokens:
    """Positive sizes that add up to `total`, with every such division equally likely."""
    cuts = np.sort(rng.permutation(total - 1)[: parts - 1]) + 1
    return np.diff(cuts, prepend=0, append=total)

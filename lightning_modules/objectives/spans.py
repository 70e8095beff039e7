"""Objectives that swap runs of tokens for sentinels."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from lightning_modules.checks import SettingError, require_at_least
from lightning_modules.objectives.objective import Denoising, Pair
from lightning_modules.vocabulary import Tokens, Vocabulary

MOST_SHRINKING = 100


@dataclass(frozen=True)
class ReplaceSpans(Denoising):
    """T5's baseline: choose tokens independently, and put one sentinel in place of each run of them.

    a b c d e  ->  a X d e | X b c Y
    """

    def __call__(self, tokens: Tokens, rng: Generator, vocabulary: Vocabulary) -> Pair:
        return sentinel_pair(tokens, rng.random(len(tokens)) < self.rate, vocabulary)


@dataclass(frozen=True)
class SpanCorruption(Denoising):
    """The released T5 models' objective: fixed numbers of noise tokens and spans, at random places.

    a b c d e f  ->  a X d e Y | X b c Y f
    """

    mean_span: float = 3.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(self, 1, "mean_span")

    def raw_length(self, input_length: int) -> int:
        return span_lengths(input_length, self.rate, self.mean_span)[0]

    def __call__(self, tokens: Tokens, rng: Generator, vocabulary: Vocabulary) -> Pair:
        noise, spans = span_counts(len(tokens), self.rate, self.mean_span)
        # Only a corpus shorter than one example gets here with too few clean tokens.
        spans = min(spans, len(tokens) - noise)
        clean_then_noise = np.stack([_divide(len(tokens) - noise, spans, rng), _divide(noise, spans, rng)], axis=1)
        chosen = np.repeat(np.tile([False, True], spans), clean_then_noise.ravel())
        return sentinel_pair(tokens, chosen, vocabulary)


def sentinel_pair(tokens: Tokens, chosen: NDArray[np.bool_], vocabulary: Vocabulary) -> Pair:
    return Pair(inputs=_collapse_runs(tokens, chosen, vocabulary), targets=_collapse_runs(tokens, ~chosen, vocabulary))


def span_counts(length: int, rate: float, mean_span: float) -> tuple[int, int]:
    """Noise tokens and spans in a text. Halves round to the even number, as in T5."""
    noise = min(max(round(length * rate), 1), length - 1)
    return noise, max(round(noise / mean_span), 1)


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


def _collapse_runs(tokens: Tokens, chosen: NDArray[np.bool_], vocabulary: Vocabulary) -> Tokens:
    opens_run = chosen.copy()
    opens_run[1:] &= ~chosen[:-1]
    sentinels = vocabulary.sentinel(np.cumsum(opens_run) - 1)
    return np.where(opens_run, sentinels, tokens)[opens_run | ~chosen]


def _divide(total: int, parts: int, rng: Generator) -> Tokens:
    """Positive sizes that add up to `total`, with every such division equally likely."""
    cuts = np.sort(rng.permutation(total - 1)[: parts - 1]) + 1
    return np.diff(cuts, prepend=0, append=total)

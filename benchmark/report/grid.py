"""A small table of text, and the digits that scores get in any table."""

import math
import statistics
from collections.abc import Collection
from dataclasses import dataclass

from benchmark.report.scores import Score


@dataclass(frozen=True)
class Grid:
    """The first text of a row is its label."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str


def decimals_for(scores: Collection[Score]) -> int:
    """Two, as in the paper, or more where a typical score would lose its third digit or a typical spread its first."""
    sizes = [abs(score.mean) for score in scores if score.mean]
    spreads = [score.deviation for score in scores if score.deviation]
    if not sizes and not spreads:
        return 2
    for_size = 2 - math.floor(math.log10(statistics.median(sizes or spreads)))
    for_spread = -math.floor(math.log10(statistics.median(spreads))) if spreads else 0
    return max(2, for_size, min(for_spread, for_size + 3))


def number(value: float | None, decimals: int, sign: str = "") -> str:
    if value is None:
        return ""
    return f"{value:{sign}.{decimals}f}" if abs(value) < 1e9 else f"{value:{sign}.2e}"


def mean_and_deviation(score: Score, decimals: int) -> str:
    return " ± ".join(filter(None, [number(score.mean, decimals), number(score.deviation, decimals)]))

"""Where the marks of a forest plot go: each arm's difference from its baseline on one task, with its interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from rich.cells import cell_len

from benchmark.report.comparisons import Comparison
from benchmark.report.plot import LETTER_WIDTH, short_label, ticks

_COLOURS = {"better": "#0a9b72", "worse": "#d6456b", "equivalent": "#2a7fd4", "inconclusive": "#858c96"}
_WIDTH, _ROW, _TOP = 250, 24, 8


@dataclass(frozen=True)
class Bar:
    label: str
    verdict: str
    colour: str
    y: int
    low: float
    middle: float
    high: float


@dataclass(frozen=True)
class Forest:
    x_title: str
    x_ticks: list[tuple[float, str]]
    bars: list[Bar]
    zero: float
    margin: tuple[float, float] | None
    left: int
    right: int
    top: int
    bottom: int
    width: int
    height: int


def forest_plot(tested: Sequence[Comparison], margin: float | None, x_title: str) -> Forest:
    spans = [cast(tuple[float, float, float], (each.low, each.delta, each.high)) for each in tested]
    ends = [-(margin or 0), margin or 0, *(value for span in spans for value in span)]
    marks, labels = ticks(min(ends), max(ends), parts=4), [short_label(each.arm) for each in tested]
    left = 24 + math.ceil(LETTER_WIDTH * max(map(cell_len, labels)))

    def x_of(value: float) -> float:
        return round(left + _WIDTH * (value - marks[0]) / (marks[-1] - marks[0]), 1)

    bars = [
        Bar(label, each.verdict, _COLOURS[each.verdict], _TOP + _ROW * row + _ROW // 2, *map(x_of, span))
        for row, (label, each, span) in enumerate(zip(labels, tested, spans, strict=True))
    ]
    right, bottom = left + _WIDTH, _TOP + _ROW * len(bars)
    band = (x_of(-margin), x_of(margin)) if margin else None
    x_ticks = [(x_of(mark), f"{mark:g}") for mark in marks]
    return Forest(x_title, x_ticks, bars, x_of(0), band, left, right, _TOP, bottom, right + 100, bottom + 44)

"""Where the marks of a line plot go. The template draws them; a plotting library would take seconds to import."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

from rich.cells import cell_len

from benchmark.report.escaping import one_line
from benchmark.report.scores import Score

LEFT, RIGHT, TOP, BOTTOM, HEIGHT = 70, 690, 16, 316, 384
# They show on light and dark pages. From the seventh arm on they come again, dashed.
_COLOURS = ("#2a7fd4", "#e07b00", "#0a9b72", "#d6456b", "#9467d6", "#858c96")
_LETTER_WIDTH = 7.5


@dataclass(frozen=True)
class Point:
    """`top` and `bottom` are the ends of its bar."""

    x: float
    y: float
    top: float
    bottom: float


@dataclass(frozen=True)
class Line:
    label: str
    colour: str
    is_dashed: bool
    points: list[Point]


@dataclass(frozen=True)
class Plot:
    y_title: str
    x_title: str
    y_ticks: list[tuple[float, str]]
    x_ticks: list[tuple[float, str, str]]
    lines: list[Line]
    width: int
    left: int = LEFT
    right: int = RIGHT
    top: int = TOP
    bottom: int = BOTTOM
    height: int = HEIGHT


def line_plot(
    scores: Mapping[str, Sequence[Score]], categories: Sequence[tuple[str, str]], y_title: str, x_title: str
) -> Plot:
    """A line for each label of `scores`, through its means. A category is named in two lines."""
    spans = [span for row in scores.values() for score in row if (span := _span(score))]
    ticks = _ticks(min((low for low, _, _ in spans), default=0), max((high for _, _, high in spans), default=0))
    pitch = (RIGHT - LEFT) / len(categories)
    # Arms stand a little apart, so that their bars do not hide each other.
    shift = min(5, pitch / 3 / len(scores))

    def x_of(category: int, offset: float = 0) -> float:
        return round(LEFT + pitch * (category + 0.5) + offset, 1)

    def y_of(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (value - ticks[0]) / (ticks[-1] - ticks[0]), 1)

    lines = []
    for index, ((label, row), colour) in enumerate(zip(scores.items(), cycle(_COLOURS))):
        offset = shift * (index - (len(scores) - 1) / 2)
        points = [
            Point(x_of(category, offset), y=y_of(span[1]), top=y_of(span[2]), bottom=y_of(span[0]))
            for category, score in enumerate(row)
            if (span := _span(score))
        ]
        lines.append(Line(one_line(label), colour, index >= len(_COLOURS), points))
    return Plot(
        y_title,
        x_title,
        [(y_of(tick), f"{tick:g}") for tick in ticks],
        [(x_of(index), *names) for index, names in enumerate(categories)],
        lines,
        width=RIGHT + 64 + math.ceil(_LETTER_WIDTH * max(cell_len(line.label) for line in lines)),
    )


def _span(score: Score) -> tuple[float, float, float] | None:
    spread = score.deviation or 0
    return None if score.mean is None else (score.mean - spread, score.mean, score.mean + spread)


def _ticks(low: float, high: float) -> list[float]:
    """Multiples of 1, 2 or 5 times a power of ten, from at or below `low` to at or above `high`."""
    least = max(high - low, abs(high) / 1000) / 6 or 1
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    first = math.floor(low / step)
    return [step * multiple for multiple in range(first, max(first + 1, math.ceil(high / step)) + 1)]

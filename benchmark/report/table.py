"""The table as text. Every format lays out these same strings, so no two can disagree."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from benchmark.report import notes
from benchmark.report.comparisons import Comparison
from benchmark.report.description import Description
from benchmark.report.scores import Column, Score, Scores


@dataclass(frozen=True)
class Heading:
    task: str
    metric: str
    direction: str


@dataclass(frozen=True)
class Cell:
    """`remark` says why a score is absent, or that it covers fewer seeds. What does not apply is empty."""

    score: str = ""
    remark: str = ""
    delta: str = ""
    interval: str = ""
    verdict: str = ""

    @property
    def summary(self) -> str:
        return f"{self.score} {self.remark}".strip()


@dataclass(frozen=True)
class Row:
    arm: str
    is_baseline: bool
    cells: list[Cell]

    @property
    def label(self) -> str:
        return f"★ {self.arm}" if self.is_baseline else self.arm


@dataclass(frozen=True)
class Table:
    title: str
    headings: list[Heading]
    rows: list[Row]
    warnings: list[str]
    notes: list[str]


def build_table(scores: Scores, comparisons: Sequence[Comparison], description: Description) -> Table:
    by_cell = {(comparison.arm, comparison.task): comparison for comparison in comparisons}
    decimals = {column.task: _decimals(column) for column in scores.columns}

    def cells(arm: str) -> list[Cell]:
        return [
            _cell(column.scores.get(arm), by_cell.get((arm, column.task)), decimals[column.task], scores.most_seeds)
            for column in scores.columns
        ]

    return Table(
        title=description.title + (" (partial)" if scores.partial else ""),
        headings=[
            Heading(column.task, column.metric, "lower is better" if column.lower_is_better else "higher is better")
            for column in scores.columns
        ],
        rows=[Row(arm, arm == description.baseline, cells(arm)) for arm in scores.seeds],
        warnings=list(notes.warnings(scores, comparisons, description)),
        notes=list(notes.explanations(scores, comparisons, description)),
    )


def _cell(score: Score | None, comparison: Comparison | None, decimals: int, most_seeds: int) -> Cell:
    if score is None:
        return Cell(remark="no result")

    def number(value: float | None, sign: str = "") -> str:
        if value is None:
            return ""
        return f"{value:{sign}.{decimals}f}" if abs(value) < 1e9 else f"{value:{sign}.2e}"

    text = " ± ".join(filter(None, [number(score.mean), number(score.deviation)]))
    remark = _remark(score, most_seeds)
    if comparison is None:
        return Cell(text, remark)
    interval = "" if comparison.low is None else f"[{number(comparison.low, '+')}, {number(comparison.high, '+')}]"
    return Cell(text, remark, number(comparison.delta, "+"), interval, comparison.verdict)


def _remark(score: Score, most_seeds: int) -> str:
    finished, planned = len(score.values), len(score.statuses)
    if score.broken:
        return ", ".join(f"{status} ({len(seeds)} of {planned})" for status, seeds in score.broken.items())
    if not finished:
        return "pending"
    if finished < planned:
        return f"({finished} of {planned} seeds)"
    return f"({finished} seed{'s' * (finished != 1)})" if finished < most_seeds else ""


def _decimals(column: Column) -> int:
    """Two, as in the paper, or more where a typical score would lose its third digit or a typical spread its first."""
    sizes = [abs(score.mean) for score in column.scores.values() if score.mean]
    spreads = [score.deviation for score in column.scores.values() if score.deviation]
    if not sizes and not spreads:
        return 2
    for_size = 2 - math.floor(math.log10(statistics.median(sizes or spreads)))
    for_spread = -math.floor(math.log10(statistics.median(spreads))) if spreads else 0
    return max(2, for_size, min(for_spread, for_size + 3))

"""The table as text. Every format lays out these same strings, so no two can disagree."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmark.report import notes
from benchmark.report.comparisons import Comparison
from benchmark.report.description import Description, Quotation
from benchmark.report.grid import Grid, decimals_for, mean_and_deviation, number
from benchmark.report.scores import Score, Scores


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
    quoted: Grid | None


def build_table(scores: Scores, comparisons: Sequence[Comparison], description: Description) -> Table:
    by_cell = {(comparison.arm, comparison.task): comparison for comparison in comparisons}
    decimals = {column.task: decimals_for(column.scores.values()) for column in scores.columns}

    def cells(arm: str) -> list[Cell]:
        return [
            _cell(column.scores.get(arm), by_cell.get((arm, column.task)), decimals[column.task], scores.most_seeds)
            for column in scores.columns
        ]

    headings = [
        Heading(column.task, column.metric, "lower is better" if column.lower_is_better else "higher is better")
        for column in scores.columns
    ]
    rows = [Row(arm, arm == description.baseline, cells(arm)) for arm in scores.seeds]
    return Table(
        title=description.title + (" (partial)" if scores.partial else ""),
        headings=headings,
        rows=rows,
        warnings=list(notes.warnings(scores, comparisons, description)),
        notes=list(notes.explanations(scores, comparisons, description)),
        quoted=_beside_quoted(description.quotation, headings, rows) if description.quotation else None,
    )


def _cell(score: Score | None, comparison: Comparison | None, decimals: int, most_seeds: int) -> Cell:
    if score is None:
        return Cell(remark="no result")
    text, remark = mean_and_deviation(score, decimals), _remark(score, most_seeds)
    if comparison is None:
        return Cell(text, remark)
    delta, low, high = (number(value, decimals, "+") for value in (comparison.delta, comparison.low, comparison.high))
    return Cell(text, remark, delta, f"[{low}, {high}]" if low else "", comparison.verdict)


def _remark(score: Score, most_seeds: int) -> str:
    finished, planned = len(score.values), len(score.statuses)
    if score.broken:
        return ", ".join(f"{status} ({len(seeds)} of {planned})" for status, seeds in score.broken.items())
    if not finished:
        return "pending"
    if finished < planned:
        return f"({finished} of {planned} seeds)"
    return f"({finished} seed{'s' * (finished != 1)})" if finished < most_seeds else ""


def _beside_quoted(quotation: Quotation, headings: Sequence[Heading], rows: Sequence[Row]) -> Grid | None:
    """Our scores are the very cells of the main table."""
    columns = {name: figures for name, figures in quotation.figures.items() if any(row.arm in figures for row in rows)}
    index = next((index for index, heading in enumerate(headings) if heading.task == quotation.task), None)
    if index is None or not columns:
        return None
    return Grid(
        f"Beside quoted figures: {quotation.task} ({headings[index].metric})",
        ["arm", "measured here", *(f"{name} †" for name in columns)],
        [
            [row.label, row.cells[index].summary, *(_figure(figures.get(row.arm)) for figures in columns.values())]
            for row in rows
            if any(row.arm in figures for figures in columns.values())
        ],
        f"† Quoted, not measured here, and part of no statistic. Our scores are on the {quotation.split} split. "
        f"Source: {quotation.source}",
    )


def _figure(value: float | None) -> str:
    """With no digit that its source did not give."""
    return "" if value is None else f"{value:.15g}"

"""Others' figures beside ours, marked as quoted."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from statistics import fmean

from benchmark.report.description import PaperScores, Quotation
from benchmark.report.grid import Grid
from benchmark.report.scores import Column

_QUOTED = "† Quoted, not measured here"
_PAPER_COLUMNS = {
    "glue": "GLUE",
    "cnn_dm": "CNNDM",
    "squad": "SQuAD",
    "super_glue": "SGLUE",
    "wmt_en_de": "EnDe",
    "wmt_en_fr": "EnFr",
    "wmt_en_ro": "EnRo",
}


def beside_quoted(quotation: Quotation, metric: str, ours: Mapping[str, tuple[str, str]]) -> Grid | None:
    """`ours` has each arm's label and its very cell of the main table."""
    columns = {name: figures for name, figures in quotation.figures.items() if figures.keys() & ours.keys()}
    if not columns:
        return None
    return Grid(
        f"Beside quoted figures: {quotation.task} ({metric})",
        ["arm", "measured here", *(f"{name} †" for name in columns)],
        [
            [*own, *(_figure(figures.get(arm)) for figures in columns.values())]
            for arm, own in ours.items()
            if any(arm in figures for figures in columns.values())
        ],
        f"{_QUOTED}, and part of no statistic. Our scores are on the {quotation.split} split. "
        f"Source: {quotation.source}",
    )


def _figure(value: float | None) -> str:
    """With no digit that its source did not give."""
    return "" if value is None else f"{value:.15g}"


def beside_paper(paper: PaperScores, columns: Sequence[Column], labels: Mapping[str, str]) -> Iterator[Grid]:
    rows = {arm: paper.scores[arm] for arm in labels if arm in paper.scores}
    if not rows:
        return
    yield Grid(
        f"Table {paper.table} of the T5 paper, quoted",
        ["arm", *(f"{heading} †" for heading in _PAPER_COLUMNS.values())],
        [[labels[arm], *(f"{scores[task]:.2f}" for task in _PAPER_COLUMNS)] for arm, scores in rows.items()],
        f"{_QUOTED}: validation scores of single runs, from Raffel et al. (2020). CNNDM is ROUGE-2, SQuAD is exact "
        "match, and the last three are BLEU."
        + "".join(
            f" The row of {arm} is probably a misprint, and is not ranked." for arm in rows if arm in paper.doubtful
        ),
    )
    ranked = {arm: scores for arm, scores in rows.items() if arm not in paper.doubtful}
    if agreements := [row for column in columns if (row := _agreement(column, ranked))]:
        yield Grid(
            "Rank agreement with the paper",
            ["our task", "the paper's order by", "pairs in the same order", "Kendall's tau"],
            agreements,
            "From the means alone, whether or not a difference is beyond the noise. 1 is the same order, and -1 the "
            "reverse. A task that the paper lacks is set against the arms' mean rank over its seven columns.",
        )


def _agreement(column: Column, paper: Mapping[str, Mapping[str, float]]) -> list[str] | None:
    sign = -1 if column.lower_is_better else 1
    ours = {arm: sign * mean for arm, score in column.scores.items() if (mean := score.mean) is not None}
    tasks = [column.task] if column.task in _PAPER_COLUMNS else list(_PAPER_COLUMNS)
    arms = [arm for arm in paper if arm in ours]
    ranks = {
        arm: fmean(_sign(paper[arm][task] - paper[other][task]) for task in tasks for other in arms) for arm in arms
    }
    signs = [
        (_sign(ours[arm] - ours[other]), _sign(ranks[arm] - ranks[other]))
        for arm, other in combinations(arms, 2)
        if column.are_comparable(arm, other)
    ]
    untied = sum(own != 0 for own, _ in signs) * sum(theirs != 0 for _, theirs in signs)
    if not untied:
        return None
    return [
        column.task,
        _PAPER_COLUMNS.get(column.task, "mean rank"),
        f"{sum(own * theirs > 0 for own, theirs in signs)} of {len(signs)}",
        f"{sum(own * theirs for own, theirs in signs) / math.sqrt(untied):+.2f}",
    ]


def _sign(value: float) -> int:
    return (value > 0) - (value < 0)

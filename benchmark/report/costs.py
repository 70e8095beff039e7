"""The columns before the scores, which say what an arm costs."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchmark.report.description import Description
from benchmark.report.wording import abridged


class _Column(NamedTuple):
    heading: str
    field: str
    """Of `Size`."""
    text: Callable[[float], str]
    note: str = ""


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.2f} s"


COSTS = {
    "parameters": _Column("parameters", "parameters", abridged),
    "flops": _Column("FLOPs", "flops", abridged, "FLOPs count all the training of one seed, on all tasks."),
    "target_length": _Column(
        "target length",
        "target_length",
        "{:.1f}".format,
        "Target length is the mean number of tokens that the pre-training objective predicts for a full input.",
    ),
    "step_time": _Column(
        "step time",
        "step_seconds",
        _duration,
        "Step time is the median over pre-training and seeds, and depends on the machine's other work. "
        "It is blank where arms were timed on unlike hardware, threads or versions.",
    ),
}


def headings(description: Description) -> list[str]:
    return [column.heading for column in _shown(description)]


def cells(arm: str, description: Description) -> list[str]:
    size = description.sizes.get(arm)
    amounts = ((column, getattr(size, column.field) if size else None) for column in _shown(description))
    return ["" if amount is None else column.text(amount) for column, amount in amounts]


def notes(description: Description) -> Iterator[str]:
    return (column.note for column in _shown(description) if column.note)


def _shown(description: Description) -> list[_Column]:
    return [COSTS[name] for name in description.costs if name in COSTS and description.sizes]

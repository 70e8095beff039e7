"""The names of a task's scores. Imports nothing heavy, so that `plan` stays quick.

A scoring is the JSON of a task: `metrics`, `labels`, and where it has them `sets`, a `rule`, its `own` metrics, and
those of them that are better `lower`. A benchmark's is `members`, which holds each member's by its name.
"""

from collections.abc import Mapping
from typing import Any

from benchmark.metrics import COUNTED_METRICS, LIKELIHOOD_METRICS, LOWER_IS_BETTER, NEED_NUMBERS

Scoring = Mapping[str, Any]

AVERAGE = "average"
PHRASING = "phrasing_"
"""With its number, the name of a set."""
ALWAYS = ("nll", "bits_per_byte")
OF_BENCHMARKS = (*ALWAYS, "invalid_rate")
_DIAGNOSTIC = (*LIKELIHOOD_METRICS, *COUNTED_METRICS, "invalid_rate")


def measured(scoring: Scoring) -> list[str]:
    """What is computed on each set of a task."""
    if scoring.get("by_head"):  # a head's loss is no likelihood of the text, and it gives only valid answers
        return scoring["metrics"]
    can_be_invalid = scoring["labels"] or any(metric in NEED_NUMBERS for metric in scoring["metrics"])
    return list(dict.fromkeys([*scoring["metrics"], *ALWAYS, *(["invalid_rate"] if can_be_invalid else [])]))


def is_lower_better(scoring: Scoring, metric: str) -> bool:
    return metric in LOWER_IS_BETTER or metric in scoring.get("lower", ())


def criteria(scoring: Scoring) -> list[str]:
    """What chooses a task's checkpoint. A diagnostic never shares a mean: it counts only when it is first."""
    first = scoring["metrics"][0]
    return [first] if first in _DIAGNOSTIC else [name for name in scoring["metrics"] if name not in _DIAGNOSTIC]


def of_benchmark(scoring: Scoring) -> list[str]:
    return [name for name in OF_BENCHMARKS if any(name in measured(leaf) for leaf in scoring["members"].values())]


def reported(scoring: Scoring) -> list[str]:
    if "members" in scoring:
        own = [f"{member}/{name}" for member, leaf in scoring["members"].items() for name in reported(leaf)]
        return [AVERAGE, *of_benchmark(scoring), *own]
    names = measured(scoring)
    return names + [f"{key}/{name}" for key in scoring.get("sets", ()) for name in names]

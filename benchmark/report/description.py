"""What a report says beyond the numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Problem:
    """Why a run diverged or failed."""

    arm: str
    seed: int
    status: str
    cause: str


@dataclass(frozen=True)
class Choice:
    """A value that tuning chose. `edge` is "low" or "high" when it lies at that end of its range."""

    arm: str
    task: str | None
    setting: str
    value: str
    edge: str | None
    is_tied: bool = False
    """Another value scored the same."""


@dataclass(frozen=True)
class Quotation:
    """Others' figures for a task's first metric, by column and then by arm. `split` is the one that we scored."""

    source: str
    task: str
    figures: Mapping[str, Mapping[str, float]]
    split: str


@dataclass(frozen=True)
class GeneratedSet:
    """A set of a task whose outputs are free text, with those arms that scored the same examples of it."""

    task: str
    name: str
    arms: Mapping[str, Mapping[int, Mapping[str, Any]]]
    """By arm and finished seed, what `metrics.details` worked out."""
    arms_shown: int
    """Over all of the task's sets."""
    arms_in_all: int
    seeds: int
    """How many each arm will have."""


@dataclass(frozen=True)
class Description:
    """`margins` holds, by task, the largest difference that counts as none. `notes` go under the table."""

    title: str
    baseline: str
    margins: Mapping[str, float] = field(default_factory=dict)
    notes: Sequence[str] = ()
    problems: Sequence[Problem] = ()
    choices: Sequence[Choice] = ()
    warnings: Sequence[str] = ()
    quotation: Quotation | None = None

"""What a report says beyond the numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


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
class Description:
    """`margins` holds, by task, the largest difference that counts as none. `notes` go under the table."""

    title: str
    baseline: str
    margins: Mapping[str, float] = field(default_factory=dict)
    notes: Sequence[str] = ()
    problems: Sequence[Problem] = ()
    choices: Sequence[Choice] = ()
    warnings: Sequence[str] = ()

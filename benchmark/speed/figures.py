"""What one side measured in a round, and what the rounds of both sides come to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any, NamedTuple


class Unavailable(Exception):
    """A case lacks a package, a model or its data. The message completes "skipped: ..."."""


class Round(NamedTuple):
    value: float
    """In the case's unit."""
    flops_per_second: float | None = None
    """Of the products that the real tokens need."""
    peak_bytes: int | None = None
    outputs: Sequence[Any] = ()
    """What it wrote, or its loss at each step."""


@dataclass(frozen=True)
class Figure:
    name: str
    size: str
    variant: str = ""
    unit: str = ""
    ours: Sequence[Round] = ()
    baseline: Sequence[Round] = ()
    more_is_faster: bool = True
    machine_flops_per_second: float | None = None
    details: dict[str, Any] = field(default_factory=dict)
    skipped: str | None = None

    def as_json(self) -> dict[str, Any]:
        """A `ratio` above 1 is in our favour, whatever the unit."""
        named = {"name": self.name, "size": self.size, "variant": self.variant}
        if self.skipped:
            return named | {"reason": self.skipped}
        found = self._side("ours", self.ours) | self._side("baseline", self.baseline)
        ratio = found["ours"] / found["baseline"]
        return named | {"unit": self.unit, "ratio": ratio if self.more_is_faster else 1 / ratio} | found | self.details

    def _side(self, side: str, rounds: Sequence[Round]) -> dict[str, Any]:
        values, machine = [each.value for each in rounds], self.machine_flops_per_second
        rates = [each.flops_per_second for each in rounds if each.flops_per_second]
        return {
            side: median(values),
            f"{side}_range": [min(values), max(values)],
            f"{side}_peak_bytes": max(filter(None, (each.peak_bytes for each in rounds)), default=None),
            f"{side}_matmul_share": median(rates) / machine if rates and machine else None,
        }

"""Welch's t test over seeds, its equivalence test, and Holm's correction."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from scipy.special import stdtr, stdtrit

ALPHA = 0.05

Key = TypeVar("Key")


@dataclass(frozen=True)
class Estimate:
    """A difference whose error follows Student's t distribution."""

    delta: float
    standard_error: float
    degrees_of_freedom: float

    def interval(self) -> tuple[float, float]:
        reach = float(stdtrit(self.degrees_of_freedom, 1 - ALPHA / 2)) * self.standard_error
        return self.delta - reach, self.delta + reach

    def p_different(self) -> float:
        return 2 * float(stdtr(self.degrees_of_freedom, -abs(self.delta) / self.standard_error))

    def p_equivalent(self, margin: float) -> float:
        """Two one-sided tests (TOST): the larger p, which belongs to the nearer end of the margin."""
        return float(stdtr(self.degrees_of_freedom, (abs(self.delta) - margin) / self.standard_error))


def welch(delta: float, deviation_a: float, count_a: int, deviation_b: float, count_b: int) -> Estimate:
    """Each side needs two values or more, and one of the standard deviations must be above zero."""
    error_a, error_b = deviation_a / math.sqrt(count_a), deviation_b / math.sqrt(count_b)
    error = math.hypot(error_a, error_b)
    return Estimate(delta, error, 1 / ((error_a / error) ** 4 / (count_a - 1) + (error_b / error) ** 4 / (count_b - 1)))


def holm(p_values: Mapping[Key, float]) -> dict[Key, float]:
    """Adjusted p values: rejecting those below ALPHA makes any false rejection at most that likely."""
    adjusted = {}
    highest = 0.0
    for rank, key in enumerate(sorted(p_values, key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[key])
        adjusted[key] = min(highest, 1.0)
    return adjusted

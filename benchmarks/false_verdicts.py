"""Simulates tables of normal scores, and prints how often the report's verdicts and intervals are wrong.

python benchmarks/false_verdicts.py
"""

from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from benchmark.report.comparisons import Comparison, compare
from benchmark.report.scores import Column, Score, Scores

TABLES = 10_000
ARMS, TASKS = ("base", "a", "b", "c", "d"), ("x", "y", "z")
# The standard deviations of the arms other than the baseline, whose own is 1; and the number of seeds.
NO_DIFFERENCE = [((1, 1, 1, 1), 3), ((0.3, 0.5, 2, 3), 3), ((4, 4, 4, 4), 3), ((4, 4, 4, 4), 5), ((10, 10, 10, 10), 3)]
TRUE_DIFFERENCE = 4


def simulate(deviations: Sequence[float], seeds: int, difference: float = 0) -> Iterator[list[Comparison]]:
    """Each table's comparisons. The first of them has the true difference."""
    rng = np.random.default_rng(0)
    for _ in range(TABLES):
        values = rng.normal(70, np.array([1, *deviations])[:, None], (len(TASKS), len(ARMS), seeds))
        values[0, 1] += difference
        columns = [
            Column(task, "accuracy", {arm: Score(values=row) for arm, row in zip(ARMS, rows, strict=True)})
            for task, rows in zip(TASKS, values.tolist(), strict=True)
        ]
        yield compare(Scores(columns, {arm: set(range(seeds)) for arm in ARMS}, partial=False), "base", {})


def covers_zero(comparison: Comparison) -> bool:
    assert comparison.low is not None and comparison.high is not None
    return comparison.low < 0 < comparison.high


def main() -> None:
    print(f"{TABLES:,} tables a line, each of {len(ARMS)} arms and {len(TASKS)} tasks")
    for deviations, seeds in NO_DIFFERENCE:
        tables = list(simulate(deviations, seeds))
        false = fmean(any(each.verdict != "inconclusive" for each in table) for table in tables)
        covered = fmean(covers_zero(each) for table in tables for each in table)
        print(f"deviations {deviations}, {seeds} seeds: a false verdict in {false:.1%}, zero covered by {covered:.1%}")
    for seeds in (3, 5):
        found = fmean(table[0].verdict == "better" for table in simulate((1, 1, 1, 1), seeds, TRUE_DIFFERENCE))
        print(f"one true difference of {TRUE_DIFFERENCE} deviations, {seeds} seeds: found in {found:.1%}")


if __name__ == "__main__":
    main()

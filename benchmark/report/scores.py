"""Results gathered by task and arm: the seeds behind each cell of the table."""

import re
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from benchmark.report.results import COLUMNS

# Also as the last word of a name, as in val_loss or eval/perplexity.
_LOWER_IS_BETTER = re.compile(r"(?:^|[\W_])(?:nll|bits_per_byte|invalid_rate|loss|perplexity)$", re.IGNORECASE)


@dataclass
class Score:
    """One arm on one task. `statuses` is by seed, and `values` holds the scores of the ok ones."""

    statuses: dict[int, str] = field(default_factory=dict)
    values: list[float] = field(default_factory=list)

    def seeds_with(self, status: str) -> list[int]:
        return [seed for seed, its_status in self.statuses.items() if its_status == status]

    @cached_property
    def broken(self) -> dict[str, list[int]]:
        """The seeds that diverged or failed, by status."""
        return {status: seeds for status in ("diverged", "failed") if (seeds := self.seeds_with(status))}

    @cached_property
    def mean(self) -> float | None:
        """None if a seed broke: a mean of the survivors would flatter an unstable arm."""
        return statistics.mean(self.values) if self.values and not self.broken else None

    @cached_property
    def deviation(self) -> float | None:
        return statistics.stdev(self.values) if len(self.values) > 1 and not self.broken else None


@dataclass(frozen=True)
class Column:
    """A task under its first metric. `scores` is by arm, and lacks the arms that were not run on the task."""

    task: str
    metric: str
    scores: dict[str, Score]

    @property
    def lower_is_better(self) -> bool:
        return _LOWER_IS_BETTER.search(self.metric) is not None


@dataclass(frozen=True)
class Scores:
    """`seeds` holds, by arm, every seed that has a row. Arms and tasks stand in order of first appearance."""

    columns: list[Column]
    seeds: dict[str, set[int]]
    partial: bool

    @cached_property
    def most_seeds(self) -> int:
        return max(map(len, self.seeds.values()))


def gather_scores(results: pd.DataFrame) -> Scores:
    seeds: dict[str, set[int]] = defaultdict(set)
    metrics: dict[str, str] = {}
    cells: dict[tuple[str, str], Score] = defaultdict(Score)
    for arm, seed, task, metric, value, status in zip(*(results[name].tolist() for name in COLUMNS), strict=True):
        seeds[arm].add(seed)
        if metric != metrics.setdefault(task, metric):
            continue
        score = cells[arm, task]
        if seed in score.statuses:
            # Counting a run twice would narrow its interval.
            raise ValueError(f"Two rows for arm {arm!r}, seed {seed}, task {task!r} and metric {metric!r}.")
        score.statuses[seed] = status
        if status == "ok":
            score.values.append(value)
    columns = [
        Column(task, metric, {arm: cells[arm, task] for arm in seeds if (arm, task) in cells})
        for task, metric in metrics.items()
    ]
    return Scores(columns, dict(seeds), partial=bool((results["status"] == "pending").any()))

"""Which scores a task gets, and what they depend on. Imports nothing heavy, so that `plan` stays quick."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import metadata
from typing import TYPE_CHECKING

from benchmark.metrics import LOWER_IS_BETTER, METRICS, NEED_NUMBERS, reads_text

if TYPE_CHECKING:
    from lightning_modules.config.plugins import Plugin

REVISION = 3
"""Raise it whenever the same predictions start to give other scores or details."""

AVERAGE = "average"
PHRASING = "phrasing_"
"""With its number, the name of a set."""
LIKELIHOOD = "bits_per_byte"
"""The metric of a report's second table. It compares across tokenizers."""
ALWAYS = ("nll", LIKELIHOOD)
OF_BENCHMARKS = (*ALWAYS, "invalid_rate")


@dataclass(frozen=True)
class Scoring:
    metrics: tuple[str, ...]
    labels: tuple[str, ...] | None
    sets: tuple[str, ...] = ("",)
    own: Mapping[str, "Plugin"] | None = None
    """The plugins among the metrics."""
    lower: tuple[str, ...] | None = None
    """Those of the plugins that are better lower."""
    by_head: bool = False
    rule: str | None = None
    is_corpus: bool = False
    """Nothing is generated."""

    @property
    def members(self) -> Mapping[str, "Scoring"]:
        return {"": self}

    @property
    def measured(self) -> list[str]:
        """What is computed on each set."""
        if self.by_head:  # a head's loss is no likelihood of the text, and it gives only valid answers
            return list(self.metrics)
        can_be_invalid = self.labels or any(metric in NEED_NUMBERS for metric in self.metrics)
        return list(dict.fromkeys([*self.metrics, *ALWAYS, *(["invalid_rate"] if can_be_invalid else [])]))

    @cached_property
    def reported(self) -> list[str]:
        names = self.measured
        return names + [f"{key}/{name}" for key in self.sets if key for name in names]

    @property
    def criteria(self) -> list[str]:
        """What chooses a checkpoint. A diagnostic never shares a mean: it counts only when it is first."""
        plain = [name for name in self.metrics if reads_text(name) and name != "invalid_rate"]
        return plain if self.metrics[0] in plain else [self.metrics[0]]

    def is_lower_better(self, metric: str) -> bool:
        return metric in LOWER_IS_BETTER or metric in (self.lower or ())


@dataclass(frozen=True)
class BenchmarkScoring:
    members: Mapping[str, Scoring]

    @property
    def shared(self) -> list[str]:
        """Those that are averaged over the members that have them."""
        return [name for name in OF_BENCHMARKS if any(name in leaf.measured for leaf in self.members.values())]

    @cached_property
    def reported(self) -> list[str]:
        own = [f"{member}/{name}" for member, leaf in self.members.items() for name in leaf.reported]
        return [AVERAGE, *self.shared, *own]


AnyScoring = Scoring | BenchmarkScoring


def named_sets(scoring: AnyScoring) -> Iterator[tuple[str, Scoring]]:
    """The name that each set's rows have in `set`, and its task's scoring."""
    for member, leaf in scoring.members.items():
        for key in leaf.sets:
            yield "/".join(filter(None, [member, key])), leaf


def versions(scoring: AnyScoring) -> dict[str, str]:
    """Of our scoring code, and of the installed libraries that the task's metrics use."""
    metrics = [METRICS[name] for leaf in scoring.members.values() for name in leaf.metrics if name in METRICS]
    libraries = sorted({library for metric in metrics for library in metric.libraries})
    return {"revision": str(REVISION)} | {name: found for name in libraries if (found := installed_version(name))}


@cache
def installed_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None

"""A task: its data, its form as text to text, and how it is scored."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from benchmark.data.catalogue import SAME_ROWS, CatalogueTask
from benchmark.data.examples import Form
from benchmark.data.files import Files
from benchmark.data.origins import Published
from benchmark.experiment.document import Node
from benchmark.experiment.schema import Layer
from benchmark.metrics import NEED_NUMBERS, reporting
from benchmark.metrics.rules import RULES


class ScoredSet(NamedTuple):
    name: str
    """Within the task that is scored: "", "matched", "cola" or "mnli/matched"."""
    task: "Task"
    """The leaf."""
    key: str
    """Within the leaf."""


@dataclass(frozen=True, eq=False)
class Task:
    """A benchmark has `members`, and none of the fields that follow them."""

    name: str
    node: Node
    metrics: tuple[str, ...]
    margin: float | None
    settings: Layer
    members: tuple["Task", ...] = ()
    splits: dict[str, Files] = field(default_factory=dict)
    """By split, or by "split/set"."""
    input: str = ""
    target: str = ""
    labels: tuple[str, ...] | None = None
    group: str | None = None
    encoding: str = "utf-8"
    entry: CatalogueTask | None = None
    data_dir: Path | None = None

    @property
    def leaves(self) -> tuple["Task", ...]:
        return self.members or (self,)

    @cached_property
    def form(self) -> Form:
        return Form(self.input, self.target, self.labels, self.entry.shape if self.entry else None, self.group)

    @property
    def columns(self) -> list[str]:
        return self.form.columns

    @property
    def needs_numbers(self) -> bool:
        return any(metric in NEED_NUMBERS for metric in self.metrics)

    @property
    def credits(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(leaf.entry.origin.credit for leaf in self.leaves if leaf.entry))

    @property
    def credit(self) -> str | None:
        return " ".join(self.credits) or None

    @property
    def same_data(self) -> str:
        """Equal for leaves that hold the same rows."""
        return SAME_ROWS.get(self.name, self.name) if self.entry else self.name

    @property
    def published(self) -> Published | None:
        return self.entry.origin if self.entry and isinstance(self.entry.origin, Published) else None

    def files(self, split: str, key: str = "") -> Files:
        if (name := f"{split}/{key}" if key else split) in self.splits:
            return self.splits[name]
        if self.published:
            raise self.node.error(self.published.lacking(name, self.data_dir))
        raise self.node.error(f'there is no {split} split. Name its file with "{split}:".')

    def scored_sets(self, split: str) -> list[ScoredSet]:
        return [
            ScoredSet("/".join(filter(None, [leaf.name if self.members else "", key])), leaf, key)
            for leaf in self.leaves
            for key in leaf._keys(split)
        ]

    def scoring(self, split: str) -> dict[str, Any]:
        """The spec of its score step. Held-out training data, of the split "train", is one set for each leaf."""
        if split not in self._scorings:
            self._scorings[split] = self._scoring(split)
        return self._scorings[split]

    def reported(self, split: str) -> tuple[str, ...]:
        """The names of all its scores, the table's first."""
        if split not in self._reported:
            self._reported[split] = tuple(reporting.reported(self.scoring(split)))
        return self._reported[split]

    @cached_property
    def _scorings(self) -> dict[str, dict[str, Any]]:
        return {}

    @cached_property
    def _reported(self) -> dict[str, tuple[str, ...]]:
        return {}

    def _keys(self, split: str) -> list[str]:
        names = self.published.names(split) if self.published else self.splits
        keys = [name.partition("/")[2] for name in names if name.partition("/")[0] == split] or [""]
        for key in keys:
            self.files(split, key)
        return keys

    def _scoring(self, split: str) -> dict[str, Any]:
        if self.members:
            return {"members": {member.name: member.scoring(split) for member in self.members}}
        scoring: dict[str, Any] = {"metrics": list(self.metrics), "labels": list(self.labels) if self.labels else None}
        if (keys := self._keys(split)) != [""]:
            scoring["sets"] = keys
        if self.form.shape in RULES:
            scoring["rule"] = self.form.shape
        return scoring

"""A task: its data, its form as text to text, and how it is scored."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from benchmark.data.catalogue.origins import Published
from benchmark.data.catalogue.phrasings import INSTRUCTIONS
from benchmark.data.catalogue.tasks import SAME_ROWS, CatalogueTask
from benchmark.data.readers.files import Files, records
from benchmark.data.spelling import HIDDEN, as_number, class_of
from benchmark.errors import InputError
from benchmark.metrics import LOWER_IS_BETTER, NEED_NUMBERS, OF_CLASSES, reads_text
from benchmark.metrics.rules import CHOICES, RULES
from benchmark.metrics.task_scores import PHRASING, AnyScoring, BenchmarkScoring, Scoring
from benchmark.settings.document import Node
from benchmark.settings.keys import Layer
from benchmark.tasks.examples import Template
from benchmark.tasks.kinds import head_for
from benchmark.tasks.preprocessors import HiddenLabel
from lightning_modules.config.plugins import Plugin
from lightning_modules.heads import Head


class PromptOptions(NamedTuple):
    """How a task is put to a model."""

    phrasings: int | None = 0
    """How many of its first. None: those that the file lists."""
    shots: int = 0
    input_length: int | None = None
    """What the shots, or a conversation's turns, must fit in."""
    rationale: bool = True
    by_head: bool = False
    scores_each: bool = False
    """Every example is scored in every phrasing, and not in one of them."""
    only_phrasing: int | None = None
    """The index of the one phrasing to use."""


class ScoredSet(NamedTuple):
    name: str
    """Within the task that is scored: "", "matched", "cola" or "mnli/matched"."""
    task: "Task"
    """The leaf."""
    key: str
    """Of its file, within the leaf."""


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
    entities: tuple[str, ...] | None = None
    extractive: bool = False
    phrasings: tuple[str, ...] = ()
    """Those that the file lists."""
    rationale: str | None = None
    family: str | None = None
    other_targets: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    target_is: str | None = None
    own_metrics: dict[str, Plugin] = field(default_factory=dict)
    prompt_options: PromptOptions = field(default_factory=PromptOptions)
    corpus: Node | None = None
    column: str = "text"
    """For a corpus that is a task, which has no splits and no templates: its name, and the column of its text."""
    stated_lower: bool | None = None
    """For a script's metric, which is a task of its own with no data: whether lower is better."""
    messages: str | None = None
    no_answer: str | None = None
    answer_after: str | None = None

    @property
    def leaves(self) -> tuple["Task", ...]:
        return self.members or (self,)

    @cached_property
    def with_prompts(self) -> Callable[[PromptOptions], "Task"]:
        """The same task each time, so that what is made from it can be cached."""
        members = self.members
        return cache(lambda own: replace(self, prompt_options=own, members=tuple(m.with_prompts(own) for m in members)))

    @cached_property
    def template(self) -> Template:
        entry, prompt_options = self.entry, self.prompt_options
        phrasings, words = self.phrasings[: prompt_options.phrasings], None
        if entry and prompt_options.phrasings and not self.phrasings:
            phrasings = INSTRUCTIONS[self.name].phrasings[: prompt_options.phrasings]
            if list(self.labels or ()) == entry.definition.get("labels") and not prompt_options.by_head:
                words = INSTRUCTIONS[self.name].words
        if prompt_options.only_phrasing is not None:
            phrasings = (phrasings[prompt_options.only_phrasing],)
        from_hub = any(files.hub for files in self.splits.values())
        return Template(
            self.input,
            self.target,
            self.labels,
            ((entry.hub_preprocessor if from_hub else None) or entry.preprocessor) if entry else None,
            self.group or None,
            self.entities,
            phrasings or None,
            words,
            self.rationale if prompt_options.rationale and not prompt_options.by_head else None,
            self.extractive and prompt_options.by_head,
            self.other_targets or None,
            self.choices or None,
            self.target_is,
            self.messages,
            self.no_answer,
            self.answer_after,
        )

    @property
    def answers(self) -> tuple[str, ...] | None:
        """The labels, in the words that its phrasings ask for."""
        return tuple(self.template.words) if self.template.words else self.labels

    @cached_property
    def head(self) -> Head | None:
        """What an encoder-only model answers it with. None if it takes a model that generates."""
        return head_for(self) if reads_text(self.metrics[0]) else None

    @property
    def asked_head(self) -> Head | None:
        return self.head if self.prompt_options.by_head else None

    @property
    def family_name(self) -> str:
        """Equal for leaves of one family."""
        return self.family or (INSTRUCTIONS[self.name].family if self.entry else self.name)

    @property
    def columns(self) -> list[str]:
        return self.template.columns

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

    def is_lower_better(self, metric: str) -> bool:
        if self.stated_lower is not None:
            return self.stated_lower
        plugin = self.own_metrics.get(metric)
        return bool(getattr(plugin.build(), "lower_is_better", False)) if plugin else metric in LOWER_IS_BETTER

    def files(self, split: str, key: str = "") -> Files:
        if (name := f"{split}/{key}" if key else split) in self.splits:
            return self.splits[name]
        if self.published:
            raise self.node.error(self.published.lacking(name, self.data_dir))
        raise self.node.error(f'there is no {split} split. Name its file with "{split}:".')

    @cached_property
    def scored_sets(self) -> Callable[[str], list[ScoredSet]]:
        """For a split."""
        return cache(self._scored_sets)

    def _scored_sets(self, split: str) -> list[ScoredSet]:
        return [
            ScoredSet("/".join(filter(None, [leaf.name if self.members else "", key, phrasing])), variant, key)
            for leaf in self.leaves
            for key in leaf._keys(split)
            for phrasing, variant in leaf._by_phrasing.items()
        ]

    def scoring(self, split: str) -> AnyScoring:
        if self.members:
            return BenchmarkScoring({member.name: member.leaf_scoring(split) for member in self.members})
        return self.leaf_scoring(split)

    @cached_property
    def leaf_scoring(self) -> Callable[[str], Scoring]:
        """For a split. Held-out training data, of the split "train", is one set."""
        return cache(self._scoring)

    def _scoring(self, split: str) -> Scoring:
        if self.corpus:
            return Scoring(self.metrics, None, is_corpus=True)
        own, rule = self.own_metrics or None, CHOICES if self.choices else self.template.preprocessor
        return Scoring(
            tuple(metric for metric in self.metrics if reads_text(metric) or not self.prompt_options.by_head),
            self.answers or None,
            tuple(each.name for each in self.scored_sets(split)),
            own,
            tuple(filter(self.is_lower_better, own)) if own else None,
            self.prompt_options.by_head,
            rule if rule in RULES else None,
        )

    @cached_property
    def _by_phrasing(self) -> dict[str, "Task"]:
        phrasings = self.template.phrasings or ()
        if not self.prompt_options.scores_each or len(phrasings) < 2:
            return {"": self}
        return {
            f"{PHRASING}{index + 1}": self.with_prompts(self.prompt_options._replace(only_phrasing=index))
            for index in range(len(phrasings))
        }

    def _keys(self, split: str) -> list[str]:
        names = self.published.names(split) if self.published else self.splits
        keys = [name.partition("/")[2] for name in names if name.partition("/")[0] == split] or [""]
        for key in keys:
            self.files(split, key)
        return keys


Targets = Callable[[], Iterator[tuple[str, str]]]
"""Reads a split's targets, each with its place."""

_MOST_CLASSES = 1000


def metrics_of_classes(task: Task) -> list[str]:
    """Those that would take -1 for a class, because the task lists none."""
    if task.labels or task.choices or task.entry:
        return []
    return [metric for metric in task.metrics if metric in OF_CLASSES]


def check_files(task: Task, files: Files) -> None:
    def targets(split: Files) -> Iterator[tuple[str, str]]:
        return task.template.targets(records(split, task.columns, task.encoding, task.template.nested))

    own, training = partial(targets, files), partial(targets, task.splits.get("train", files))
    check_hidden_labels(metrics_of_classes(task), own, training)


def check_hidden_labels(metrics: Collection[str], targets: Targets, *others: Targets) -> None:
    """For a split that is learnt or scored. Accuracy also scores sums, where -1 is an answer like any other."""
    if not metrics:
        return
    if all(class_of(target) == HIDDEN for _, target in targets()):
        for place, _ in targets():
            raise InputError(f"{place}: {HiddenLabel('every target is -1')}")
    only_accuracy = set(metrics) == {"accuracy"}
    if only_accuracy and _are_answers(chain(targets(), *(read() for read in others))):
        return
    for place, target in targets():
        if class_of(target) == HIDDEN:
            raise InputError(
                f"{place}: {HiddenLabel('the label is -1')} If -1 is a class, list it with the others in `labels`."
                + " If the targets are no classes, use exact_match." * only_accuracy
            )


def _are_answers(targets: Iterator[tuple[str, str]]) -> bool:
    """Not classes: there are other negative numbers, or too many values."""
    seen = set()
    for target in (class_of(each) for _, each in targets):
        seen.add(target)
        if len(seen) > _MOST_CLASSES or (target != HIDDEN and (as_number(target) or 0) < 0):
            return True
    return False

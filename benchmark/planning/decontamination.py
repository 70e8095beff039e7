"""Keeps what is scored apart from what is trained on. Checks find the rows, and a source's spec then lists them."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Literal, NamedTuple

from benchmark.errors import InputError
from benchmark.experiment.arms import Arm
from benchmark.experiment.loading import Experiment
from benchmark.planning.sources import NamedCorpus, PlannedSource, Sources
from benchmark.steps.prepare.corpus import ContaminationSpec
from benchmark.steps.prepare.leaks import KEEP, Guard, LeaksSpec, ScoredKeysSpec
from benchmark.steps.source import KeyColumns, Parts, RowId, row_ids
from benchmark.steps.step import Findings, Recipe, Step, numbered
from benchmark.tasks import templates
from benchmark.tasks.preprocessors import PREPROCESSORS
from benchmark.tasks.task import Task


class _Guard(NamedTuple):
    keys: Step
    spec: Guard
    inputs: dict[str, Step]


class Decontamination:
    def __init__(
        self, experiment: Experiment, sources: Sources, findings: Findings, corpora: Callable[[Arm], list[Step]]
    ) -> None:
        self._experiment, self._sources, self._findings, self._corpora_of = experiment, sources, findings, corpora
        self._is_on = not experiment.arms[0].settings.keep_overlap
        self.training = cache(self._training)
        self.corpus = cache(self._corpus)
        self.scored = cache(self._scored)
        self._splits = cache(self._describe_splits)
        self._keys = cache(self._hash_scored_rows)
        self._search = cache(self._search_corpus)

    def _training(self, leaf: Task, others: tuple[Task, ...]) -> PlannedSource:
        """Without the rows that repeat a validation or test row: its own, or one of those other tasks'."""
        if others:
            return self._in_mixture(leaf, others)
        data = self._sources.split(leaf, "train", "")
        if not self._is_on:
            return data
        rows, namesakes = self._splits(leaf)["train"], self._sources.readers(leaf)[1:]
        guards = [self._guard(leaf, rows, "own"), *(self._guard(each, rows, "same_file") for each in namesakes)]
        return self._without(data, self._find_leaks(leaf.name, rows, guards))

    def _in_mixture(self, leaf: Task, others: tuple[Task, ...]) -> PlannedSource:
        data = self.training(leaf, ())
        if not self._is_on:
            return data
        # The answer of one task can be the input of another, as in translation.
        keys = _key_columns(leaf, with_targets=not (leaf.labels or leaf.choices))
        rows = self._sources.rows(leaf, leaf.files("train")).changed(keys=keys)
        if not (check := self._find_leaks(leaf.name, rows, [self._guard(each, rows, "other") for each in others])):
            return data
        own = set(data.spec.without)
        more = tuple(row for row in self._leaks(check) if row not in own)
        return data.changed(without_in_mixture=more)._replace(checks=(*data.checks, check))

    def _corpus(self, corpus: NamedCorpus) -> PlannedSource:
        """Without the rows that a task holds out of a file that both read."""
        data, name = self._sources.corpus(corpus), corpus.settings.path
        if not self._is_on:
            return data
        if not isinstance(data.spec.files, Parts):
            return self._without_held_out(name, data)
        parts = [self._without_held_out(name, PlannedSource(spec, data.inputs)) for spec in data.spec.files.parts]
        checks = tuple(check for part in parts for check in part.checks)
        return data.changed(files=Parts(tuple(part.spec for part in parts)))._replace(checks=checks)

    def _without_held_out(self, name: str, corpus: PlannedSource) -> PlannedSource:
        rows = corpus.changed(clean=None, dedup=False, filter=None)
        leaves = (leaf for task in self._sources.tasks if not task.corpus for leaf in task.leaves)
        guards = [self._guard(leaf, rows, "same_file") for leaf in leaves]
        return self._without(corpus, self._find_leaks(name, rows, guards))

    def _scored(self, leaf: Task, split: str, key: str) -> PlannedSource:
        """Without the examples that any arm's corpus holds together with their answers."""
        data = self._sources.split(leaf, split, key)
        if not self._is_on:
            return data
        checks, name = self._searches(leaf, split), _set_name(leaf, key)
        found = [(check, result.sets[name]) for check in checks if (result := self._findings(check))]
        rows = tuple(sorted({row for _, each in found for row in row_ids(each["rows"])}))
        if rows and 2 * len(rows) > (examples := found[0][1]["examples"]):
            corpora = (check.spec.corpus for check, each in found if each["rows"])
            raise leaf.node.error(
                f"the corpus {', '.join(dict.fromkeys(corpora))} holds {len(rows):,} of the {examples:,} "
                f"{split} examples together with their answers, so under half are left to score. Remove them from the "
                f"corpus, or score other examples. To repeat a paper on its published splits, set {KEEP}."
            )
        return data.changed(without=rows)._replace(checks=checks)

    def _searches(self, leaf: Task, split: str) -> tuple[Step[ContaminationSpec], ...]:
        """An arm that --arms leaves out counts only if its corpus was searched, since its data may not be here."""
        searches: dict[str, Step[ContaminationSpec]] = {}
        for task, corpus, is_running in self._corpora:
            same = (each for each in task.leaves if each.name == leaf.name)
            with suppress(*[InputError] * (not is_running)):
                if any(self._scored_files(each, split) == self._scored_files(leaf, split) for each in same):
                    search = self._search(task, split, corpus)
                    searches |= {search.id: search} if is_running or self._findings(search) else {}
        return tuple(searches.values())

    @cached_property
    def _corpora(self) -> list[tuple[Task, Step, bool]]:
        """Each arm's tasks with each corpus that it trains on, and whether the arm is being run."""
        running, found = set(self._experiment.arms), dict[tuple[Task, Step, bool], None]()
        for arm in self._experiment.all_arms:
            if arm.settings.pretrain and arm.settings.pretrain.mixture.corpus:
                with suppress(*[InputError] * (arm not in running)):
                    corpora = self._corpora_of(arm)
                    found |= dict.fromkeys(
                        (task, each, arm in running) for task in arm.tasks if not task.corpus for each in corpora
                    )
        return list(found)

    def _scored_files(self, leaf: Task, split: str) -> list[object]:
        own = ((name, each.spec) for name, each in self._splits(leaf).items() if name.partition("/")[0] == split)
        return [(name, spec.file_names, spec.carved) for name, spec in own]

    def _search_corpus(self, task: Task, split: str, corpus: Step) -> Step[ContaminationSpec]:
        sets = {
            _set_name(leaf, key): self._sources.split(leaf, split, key)
            for leaf in task.leaves
            for key in dict.fromkeys(each.key for each in leaf.scored_sets(split))
        }
        name = corpus.recipe.label.removeprefix("tokenize ")
        spec = ContaminationSpec(sets={key: each.spec for key, each in sets.items()}, corpus=name)
        recipe = Recipe(f"look for {task.name} ({split}) and its answers in {name}", spec)
        return Step(recipe, None, corpus=corpus, tokenizer=corpus.inputs["tokenizer"], **_inputs(sets.values()))

    def _describe_splits(self, leaf: Task) -> dict[str, PlannedSource]:
        """Only their inputs and groups are read, so a test file needs no answers."""
        keys = _key_columns(leaf)
        return {name: self._sources.rows(leaf, files).changed(keys=keys) for name, files in leaf.splits.items()}

    def _hash_scored_rows(self, leaf: Task) -> Step | None:
        if not (scored := [each for name, each in self._splits(leaf).items() if name != "train"]):
            return None
        spec = ScoredKeysSpec(sources=tuple(each.spec for each in scored))
        return Step(Recipe(f"list the validation and test inputs of {leaf.name}", spec), None, **_inputs(scored))

    def _guard(self, leaf: Task, rows: PlannedSource, kind: Literal["own", "other", "same_file"]) -> _Guard | None:
        names = set(rows.spec.file_names)
        shared = [each for each in self._splits(leaf).values() if kind != "own" and names & {*each.spec.file_names}]
        if (kind == "same_file" and not shared) or not (keys := self._keys(leaf)):
            return None
        return _Guard(keys, Guard(kind, tuple(each.spec for each in shared)), _inputs(shared))

    def _find_leaks(self, name: str, rows: PlannedSource, guards: Sequence[_Guard | None]) -> Step[LeaksSpec] | None:
        by_keys: dict[str, _Guard] = {}
        for guard in filter(None, guards):
            by_keys.setdefault(guard.keys.id, guard)
        if not (ordered := [by_keys[key] for key in sorted(by_keys)]):
            return None
        spec = LeaksSpec(source=rows.spec, guards=tuple(guard.spec for guard in ordered), name=name)
        inputs = rows.inputs | {name: step for guard in ordered for name, step in guard.inputs.items()}
        recipe = Recipe(f"look for scored rows in {name}", spec)
        return Step(recipe, None, **inputs, **numbered("keys", (guard.keys for guard in ordered)))

    def _without(self, data: PlannedSource, check: Step[LeaksSpec] | None) -> PlannedSource:
        return data.changed(without=self._leaks(check))._replace(checks=(check,)) if check else data

    def _leaks(self, check: Step[LeaksSpec]) -> tuple[RowId, ...]:
        return row_ids(found.rows) if (found := self._findings(check)) else ()


def _key_columns(leaf: Task, with_targets: bool = False) -> KeyColumns:
    """A preprocessor is named only if it makes one of them."""
    template = leaf.template
    if template.messages:
        return KeyColumns((), (), template.group, None, template.messages)
    inputs = ["tokens"] if template.entities else sorted(templates.columns(template.input))
    targets = templates.columns(template.target) if with_targets and not template.entities else []
    adds = set(PREPROCESSORS[template.preprocessor].adds if template.preprocessor and not template.entities else ())
    preprocessor = template.preprocessor if adds.intersection([*inputs, *targets]) else None
    return KeyColumns(tuple(inputs), tuple(targets), template.group, preprocessor)


def _inputs(sources: Iterable[PlannedSource]) -> dict[str, Step]:
    return {name: step for source in sources for name, step in source.inputs.items()}


def _set_name(leaf: Task, key: str) -> str:
    return f"{leaf.name}/{key}" if key else leaf.name

"""A corpus or a task's split, as a step's id sees it and as a worker finds it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from benchmark.data.catalogue import reviews
from benchmark.data.catalogue.corpora import CORPORA
from benchmark.data.catalogue.origins import Published
from benchmark.data.readers.files import Files, find_files, first_records, most_text_bytes, records
from benchmark.data.readers.hub import HubSplit, hub_split
from benchmark.data.readers.records import file_format
from benchmark.data.readers.text_files import read_lines
from benchmark.errors import InputError, blamed_on
from benchmark.experiment.arms import Arm
from benchmark.experiment.loading import Experiment
from benchmark.settings.document import Node
from benchmark.settings.layers import build_section
from benchmark.settings.sections import CorpusSettings, corpus_name
from benchmark.steps.fetching import HubSpec, ReviewsSpec, hub_input
from benchmark.steps.source import Blend, Carving, Cleaning, HubFiles, LocalFiles, PackagedFile, Parts, SourceSpec
from benchmark.steps.step import Recipe, Step
from benchmark.tasks.task import Task, check_files


class PlannedSource(NamedTuple):
    """Some data, with the steps that fetch it."""

    spec: SourceSpec
    inputs: dict[str, Step]
    credits: tuple[str, ...] = ()
    checks: tuple[Step, ...] = ()
    """Those that chose the rows that it is without."""

    def changed(self, **fields: Any) -> "PlannedSource":
        return self._replace(spec=replace(self.spec, **fields))


class NamedCorpus(NamedTuple):
    """A corpus, with the folders that its files are relative to and the places that named them."""

    settings: CorpusSettings
    folder: Path
    place: str
    bad_words: tuple[Path, str] | None


class Sources:
    def __init__(self, experiment: Experiment, file_hash: Callable[[Path], str]) -> None:
        self._experiment, self._file_hash = experiment, file_hash
        self._reviews = Step(Recipe("extract the reviews", ReviewsSpec(sha256=reviews.SHA256)))
        self._hub_steps: dict[str, Step] = {}
        self._wanted: list[str] = []
        self.corpus = cache(self._describe_corpus)
        self.split = cache(self._describe_split)
        self._most_text_bytes = cache(most_text_bytes)
        self.tasks = list(dict.fromkeys(task for arm in experiment.all_arms for task in arm.tasks))
        """Of all arms, so that --arms changes no arm's data."""
        self._by_name: dict[str, list[Task]] = defaultdict(list)
        for leaf in (leaf for task in self.tasks if not task.corpus for leaf in task.leaves):
            self._by_name[leaf.name].append(leaf)

    def readers(self, leaf: Task) -> list[Task]:
        """The task as each arm defines it that has the same training rows, but may read other columns of them."""
        namesakes = (
            each for each in self._by_name[leaf.name] if self._training_files(each) == self._training_files(leaf)
        )
        return [leaf, *namesakes]

    def _training_files(self, leaf: Task) -> object:
        files = leaf.splits.get("train")
        return files and (files if files.packaged or files.hub else [*map(self._file_hash, files.paths), files.carved])

    def read_in_part(self, corpus: NamedCorpus, data: PlannedSource, limit: int | None) -> PlannedSource:
        """For a reader that stops after `limit` tokens, characters or bytes.

        A corpus that is sure to be read whole, or whose order is made for cutting, keeps its order and so its ids.
        """
        entry, files = CORPORA.get(corpus_name(corpus.settings.path)), data.spec.files
        if limit is None or not corpus.settings.sample or (entry and (entry.is_shuffled or entry.parts)):
            return data
        # No text has more tokens or characters than bytes.
        if isinstance(files, LocalFiles) and self._most_text_bytes(files.paths, files.encoding) < limit:
            return data
        return data.changed(sampled=True)

    def _describe_corpus(self, corpus: NamedCorpus) -> PlannedSource:
        settings, folder, place, _ = corpus
        entry = CORPORA.get((name := settings.path.strip()).lower())
        settings = replace(settings, text=entry.text) if entry and entry.text else settings
        reading: dict[str, Any] = {"text": settings.text, "clean": _cleaning(corpus)}
        reading |= {"dedup": settings.dedup, "filter": settings.filter.plugin}
        if entry and entry.parts:
            parts = [self.corpus(NamedCorpus(CorpusSettings(part), folder, place, None)) for part in entry.parts]
            return PlannedSource(
                SourceSpec(Parts(tuple(part.spec for part in parts)), place, **reading),
                {key: step for part in parts for key, step in part.inputs.items()},
                tuple(credit for part in parts for credit in part.credits),
            )
        if entry:
            splits = entry.origin.splits(self._experiment.data_dir, place)
            if isinstance(entry.origin, Published) and "train" not in splits:
                local = entry.origin.local(self._experiment.data_dir)
                raise InputError(
                    f'{place}: corpus "{name}": there is no train split in {local}. Put train.jsonl there.'
                )
            files = splits["train"]
        elif name.lower().startswith("hf:"):
            files = Files((), hub=hub_split(name, "train", place))
        else:
            files = Files(tuple(find_files(settings.path, folder, place, also=CORPORA)))
        if files.packaged and (settings.text, settings.encoding) != ("text", "utf-8"):
            raise InputError(f'{place}: the corpus "{settings.path}" takes no text or encoding. Remove them.')
        credits = ((files.hub and entry.hub_credit) or entry.origin.credit,) if entry else ()
        if files.hub:
            blend, folder_name = (entry.blend, getattr(entry.origin, "folder", "")) if entry else ((), "")
            wanted = f"train.jsonl, with the column {settings.text}, in DIR/{folder_name}" if entry else None
            inputs = self._pinned([source for source, _ in blend] or [files.hub], place, wanted)
            size = entry.gigabytes if entry else None
            stored = Blend(blend, size) if blend else HubFiles(files.hub, size)
            return PlannedSource(SourceSpec(stored, place, **reading), inputs, credits)
        if not files.packaged:
            with blamed_on(place):
                first_records(files, [settings.text], settings.encoding)
        return self._describe(files, settings.encoding, place).changed(**reading)._replace(credits=credits)

    def _describe_split(self, task: Task, split: str, key: str) -> PlannedSource:
        files, template = task.files(split, key), task.template
        if not (files.packaged or files.hub):
            with blamed_on(task.node.message("")):
                if template.choices:
                    template = template.with_reading(records(files, template.columns, task.encoding, template.nested))
                # Hidden labels show in the first row.
                firsts = first_records(files, template.columns, task.encoding, template.nested)
                list(template.examples(firsts, training=split == "train"))
                check_files(task, files)
                # Not left to the step that tokenizes, which may have been done for other metrics.
                if task.needs_numbers and not task.labels and template.preprocessor != "stsb":
                    template.check_numeric_targets(records(files, template.columns, task.encoding, template.nested))
        return self.rows(task, files).changed(template=template)

    def rows(self, task: Task, files: Files) -> PlannedSource:
        """One of the task's splits, with nothing said yet of how its rows are read."""
        place = task.node.message("")
        if not files.hub:
            found = self._describe(files, task.encoding, place)
        else:
            names, wanted = ", ".join(f"{name.replace('/', '_')}.jsonl" for name in task.splits), None
            if task.published:
                wanted = f"{names}, with the columns {', '.join(task.template.columns)}, in DIR/{task.published.folder}"
            found = PlannedSource(SourceSpec(HubFiles(files.hub), place), self._pinned([files.hub], place, wanted))
        return found.changed(carved=self._carving(task, files.carved)) if files.carved else found

    def _carving(self, task: Task, split: str) -> Carving:
        """It covers every arm's columns, so that all arms have the same splits."""
        forms = [each.template for each in self.readers(task)]
        inputs, *other_inputs = sorted({tuple(sorted(template.stored_inputs)) for template in forms})
        groups = sorted({template.group for template in forms if template.group})
        messages = tuple(sorted({template.messages for template in forms if template.messages}))
        return Carving(split, inputs, next(iter(groups), None), tuple(other_inputs), tuple(groups[1:]), messages)

    def _describe(self, files: Files, encoding: str, place: str) -> PlannedSource:
        if files.packaged:
            return PlannedSource(SourceSpec(PackagedFile(str(files.paths[0])), place), {"reviews": self._reviews})
        contents = tuple((file_format(path), self._file_hash(path)) for path in files.paths)
        stored = LocalFiles(contents, files.columns, encoding, files.paths, files.naming)
        return PlannedSource(SourceSpec(stored, place), {})

    def _pinned(self, sources: Iterable[HubSplit], place: str, wanted: str | None) -> dict[str, Step]:
        """The steps that record each data set's revision. One that fails lists the files to replace them all."""
        if wanted and wanted not in self._wanted:
            self._wanted.append(wanted)
        steps = {}
        for source in sources:
            if (name := hub_input(source)) not in self._hub_steps:
                spec = HubSpec(
                    name=source.name, branch=source.branch, place=place, wanted=self._wanted if wanted else []
                )
                self._hub_steps[name] = Step(Recipe(f"find {source.name} on the hub", spec))
            steps[name] = self._hub_steps[name]
        return steps


def corpora_of(arm: Arm) -> list[NamedCorpus]:
    """Also those with a weight of 0, from which only the tokenizer learns."""
    pretrain = arm.settings.pretrain
    settings = pretrain.corpus if pretrain else build_section(arm.stacked, "pretrain.corpus")
    node, bad_words = arm.stacked["pretrain.corpus.path"].node, None
    if settings.bad_words:
        listed = arm.stacked["pretrain.corpus.bad_words"].node
        bad_words = listed.folder, listed.message("")
    corpora = [first := NamedCorpus(settings, node.folder, node.message(""), bad_words)]
    weights, further, limits = (arm.stacked.get(f"pretrain.mixture.{key}") for key in ("weights", "corpora", "tokens"))
    if weights and weights.value:
        own = corpus_name(settings.path)
        corpora = [first if name == own else _further(name, settings, weights.node) for name, _ in weights.value]
    elif further:
        corpora += [_further(name, settings, further.node) for name in further.value or ()]
    tokens = dict(limits.value or ()) if limits else {}
    return [
        each._replace(settings=replace(each.settings, tokens=tokens[name])) if name in tokens else each
        for each in corpora
        for name in [corpus_name(each.settings.path)]
    ]


def _further(name: str, first: CorpusSettings, node: Node) -> NamedCorpus:
    # C4's rules keep only English, and a catalogue's corpus has its own column and encoding.
    own = replace(first, path=name, clean=False)
    if name.lower() in CORPORA:
        own = replace(own, text=CorpusSettings.text, encoding=CorpusSettings.encoding)
    return NamedCorpus(own, node.folder, node.message(""), None)


def _cleaning(corpus: NamedCorpus) -> Cleaning | None:
    if not corpus.settings.clean:
        return None
    phrases = set()
    if corpus.bad_words and (name := corpus.settings.bad_words):
        folder, place = corpus.bad_words
        paths = find_files(name, folder, place)
        with blamed_on(place):
            phrases = {line.strip() for path in paths for _, line in read_lines(path, "utf-8")} - {""}
        if not phrases:
            raise InputError(f'{place}: "{name}" is empty. List a word or phrase on each line, or remove bad_words.')
    return Cleaning(tuple(sorted(phrases)))

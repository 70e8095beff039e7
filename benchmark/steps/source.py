"""The text of a corpus or a split, as a step's spec describes it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, compress, islice
from pathlib import Path
from typing import NamedTuple

from benchmark.canonical import INLINE, UNHASHED, stored_as
from benchmark.data.conversations import prompts
from benchmark.data.corpus.c4_filter import C4Filter
from benchmark.data.corpus.filtering import DocumentFilter
from benchmark.data.corpus.held_out import document_key, is_in_a_bucket
from benchmark.data.corpus.interleaving import interleave
from benchmark.data.corpus.shuffling import shuffled
from benchmark.data.readers.files import Files, content_hash, records
from benchmark.data.readers.hub import HubSplit, read_hub, shard_count
from benchmark.data.readers.records import AS_STORED, Naming, Record
from benchmark.errors import InputError, blamed_on
from benchmark.steps.fetching import HubResult, hub_input
from benchmark.steps.step import Job
from benchmark.tasks.examples import Example, Template
from benchmark.tasks.splits import splits_of
from lightning_modules.config.plugins import Plugin

_MOST_SHARDS_READ_WHOLE = 4


@dataclass(frozen=True)
class LocalFiles:
    contents: tuple[tuple[str, str], ...]
    """The format and the hash of each."""
    parallel: tuple[str, ...] | None
    encoding: str
    paths: tuple[Path, ...] = field(metadata=UNHASHED)
    naming: Naming = AS_STORED


@dataclass(frozen=True)
class PackagedFile:
    packaged: str
    """Its name among the extracted reviews."""


@dataclass(frozen=True)
class HubFiles:
    hub: HubSplit
    gigabytes: int | None = field(default=None, metadata=UNHASHED)


@dataclass(frozen=True)
class Blend:
    blend: tuple[tuple[HubSplit, int], ...]
    gigabytes: int | None = field(default=None, metadata=UNHASHED)


@dataclass(frozen=True)
class Parts:
    parts: tuple["SourceSpec", ...]


@dataclass(frozen=True)
class Carving:
    """A split that is taken from a training file. Rows that agree in any of these columns stay on one side."""

    split: str
    inputs: tuple[str, ...]
    group: str | None
    other_inputs: tuple[tuple[str, ...], ...] = ()
    other_groups: tuple[str, ...] = ()
    messages: tuple[str, ...] = ()
    """The columns that hold conversations, whose last answer is no part of the input."""


@dataclass(frozen=True)
class KeyColumns:
    """What tells whether two rows are the same example."""

    inputs: tuple[str, ...]
    targets: tuple[str, ...]
    group: str | None
    preprocessor: str | None = field(metadata=stored_as("shape"))
    messages: str | None = None


@dataclass(frozen=True)
class Cleaning:
    bad_words: tuple[str, ...]


@dataclass(frozen=True)
class SourceSpec:
    """Its rows are read as a corpus's `text`, as examples of a `template`, or only for their `keys`."""

    files: LocalFiles | PackagedFile | HubFiles | Blend | Parts = field(metadata=INLINE)
    place: str = field(metadata=UNHASHED)
    text: str | None = None
    sampled: bool = False
    """A corpus's documents come in a fixed random order, as far as its files allow."""
    dedup: bool = False
    filter: Plugin | None = None
    clean: Cleaning | None = None
    template: Template | None = field(default=None, metadata=INLINE)
    keys: KeyColumns | None = field(default=None, metadata=stored_as("reading"))
    carved: Carving | None = None
    without: tuple["RowId", ...] = ()
    without_in_mixture: tuple["RowId", ...] = ()
    withheld: "Withheld | None" = None

    @property
    def file_names(self) -> list[str]:
        """What each of its files is known by. A copy has the same name."""
        match self.files:
            case LocalFiles(contents):
                return [content for _, content in contents]
            case PackagedFile(name):
                return [name]
            case HubFiles(hub):
                return [repr(list(hub))]
        return []


@dataclass(frozen=True)
class Withheld:
    """The documents that a corpus is without, because a task scores them."""

    buckets: bool = False
    texts: tuple[SourceSpec, ...] = ()
    """Each is held out whole."""


class RowId(NamedTuple):
    """The same whichever columns are read."""

    file: int
    line: int
    nth: int
    """Among the records that start on that line."""


class Row(NamedTuple):
    id: RowId
    where: object
    record: Record


class Source:
    def __init__(self, job: Job, spec: SourceSpec, sample_bytes: int = 2**26) -> None:
        """`sample_bytes` is a guess at how much of a sampled corpus will be read. It changes only the speed."""
        self._job, self.spec, self.place, self._sample_bytes = job, spec, spec.place, sample_bytes
        self._files, self._encoding, self._hub, self._parts = Files(()), "utf-8", None, []
        match spec.files:
            case LocalFiles(_, parallel, encoding, paths, naming):
                self._files, self._encoding = Files(paths, parallel, naming=naming), encoding
            case PackagedFile(name):
                self._files = Files((job.input("reviews") / name,))
            case HubFiles(hub):
                self._hub = hub
            case Parts(parts):
                self._parts = [Source(job, replace(part, withheld=spec.withheld)) for part in parts]
        self._without, self._names = set(spec.without), spec.file_names
        self.cleaner = C4Filter(spec.clean.bad_words) if spec.clean else None
        self.filter = DocumentFilter(spec.dedup, spec.filter) if spec.dedup or spec.filter else None

    @cached_property
    def template(self) -> Template:
        """Planning does not read the hub, so how a target there names its choice may still be open."""
        template = self.spec.template
        assert template
        rows = self._rows(self._hub, template.columns, template.nested, ())
        return template.with_reading((where, record) for _, where, record in rows)

    def documents(self) -> Iterator[str]:
        """In the spec's order, without those that deduplication or its filter drops, and before C4's rules."""
        return self.filter.apply(self._unfiltered(), self._job.folder) if self.filter else self._unfiltered()

    def _unfiltered(self) -> Iterator[str]:
        if self._parts:
            return chain.from_iterable(part.documents() for part in self._parts)
        if isinstance(self.spec.files, Blend):
            blend = self.spec.files.blend
            return interleave([self._documents(hub) for hub, _ in blend], [share for _, share in blend])
        return self._documents(self._hub)

    def documents_from(self, start: int, shards: list[list[int]]) -> Iterator[str]:
        """`shards` has the rows and documents before each shard of a stream, and grows as they are read.

        With it, the shards before that document are not fetched again.
        """
        if not self._hub or self.filter or self._is_shuffled(self._hub):
            yield from islice(self.documents(), start, None)
            return
        shards[:] = [shard for shard in shards if shard[1] <= start] or [[0, 0]]
        rows_before, number, column = [rows for rows, _ in shards], shards[-1][1], self.spec.text or ""
        for row in self._rows(self._hub, [column], (), (), rows_before, self.spec.sampled):
            shards += [[rows, number] for rows in rows_before[len(shards) :]]
            if (text := row.record.values[column]).strip() and row.id not in self._without:
                yield from [text] * (number >= start)
                number += 1

    def numbered_examples(self, *, training: bool, in_mixture: bool = True) -> Iterator[tuple[int, Example]]:
        """Those that are kept. A number does not change when others are left out."""
        without = self._without | set(self.spec.without_in_mixture if in_mixture else ())
        for number, (row, example) in enumerate(self.placed_examples(training=training)):
            if row not in without:
                yield number, example

    def placed_examples(self, *, training: bool) -> Iterator[tuple[RowId, Example]]:
        """Also those that are left out."""
        template = self.template
        for row, where, record in self.rows(template.columns, template.nested):
            yield from ((row, example) for example in template.examples([(where, record)], training=training))

    def targets(self) -> Iterator[tuple[str, str]]:
        template = self.template
        return template.targets((where, record) for _, where, record in self.rows(template.columns, template.nested))

    def rows(self, columns: Sequence[str], nested: Collection[str], optional: Sequence[str] = ()) -> Iterator[Row]:
        """Of its split, also those that are left out."""
        read = partial(self._rows, self._hub)
        if not (carved := self.spec.carved):
            return read(columns, nested, optional)
        inputs = [carved.inputs, *carved.other_inputs]
        groups = list(filter(None, [carved.group, *carved.other_groups]))
        more = [column for column in dict.fromkeys(chain(*inputs, groups)) if column not in columns]
        found = partial(read, [*columns, *more], [*nested, *more], optional)
        splits = splits_of((_without_answers(row, carved.messages) for row in found()), inputs, groups)
        return compress(found(), (each == carved.split for each in splits))

    def places(self, row: RowId) -> list[tuple[str, int, int]]:
        """What the row is known by in any source that reads one of its files."""
        names = self._names if self._files.columns else [self._names[row.file]]
        return [(name, row.line, row.nth) for name in names]

    def check_unchanged(self) -> None:
        """Otherwise new text would be stored under the old text's id."""
        for part in self._parts:
            part.check_unchanged()
        for path, expected in zip(self._files.paths, self._names, strict=False):
            if isinstance(self.spec.files, LocalFiles) and content_hash(path) != expected:
                raise InputError(f"{path} changed while it was being read. Run the command again.")

    def _documents(self, hub: HubSplit | None) -> Iterator[str]:
        if self._is_shuffled(hub):
            return shuffled(partial(self._texts, hub, spread=False), self._job.folder, self._sample_bytes)
        return self._texts(hub, spread=self.spec.sampled)

    def _is_shuffled(self, hub: HubSplit | None) -> bool:
        """A long stream is only spread over its shards, unless rows must be left out by their stored number."""
        if not self.spec.sampled:
            return False
        return hub is None or bool(self._without) or shard_count(hub, self._revision(hub)) <= _MOST_SHARDS_READ_WHOLE

    def _texts(self, hub: HubSplit | None, spread: bool) -> Iterator[str]:
        column = self.spec.text or ""
        rows = self._rows(hub, [column], (), (), spread=spread)
        texts = (row.record.values[column] for row in rows if row.id not in self._without)
        return (text for text in texts if text.strip())

    def _revision(self, hub: HubSplit) -> str:
        return HubResult.from_json(self._job.workspace.result(self._job.inputs[hub_input(hub)]) or {}).revision

    def _rows(
        self,
        hub: HubSplit | None,
        columns: Sequence[str],
        nested: Collection[str],
        optional: Sequence[str],
        shards: list[int] | None = None,
        spread: bool = False,
    ) -> Iterator[Row]:
        found: Iterator[tuple[object, Record]]
        if hub is None:
            found = records(self._files, columns, self._encoding, nested, optional)
        else:
            revision = self._revision(hub)
            # Only a task's training data is read often. A download would fetch all splits, whatever is asked for.
            stream = bool(self.spec.text) or hub.split != "train"
            rows = read_hub(hub, revision, columns, nested, optional, stream=stream, shards=shards, spread=spread)
            found = ((hub, record) for record in rows)
        files: dict[object, int] = {path: number for number, path in reversed([*enumerate(self._files.paths)])}
        last: RowId | None = None
        for where, record in found:
            place = files.get(where, 0), record.line
            last = RowId(*place, last.nth + 1 if last and last[:2] == place else 0)
            if not (self.spec.withheld and self._is_withheld(record.values[self.spec.text or ""])):
                yield Row(last, where, record)

    def _is_withheld(self, text: str) -> bool:
        key = document_key(text)
        return bool(self.spec.withheld and self.spec.withheld.buckets and is_in_a_bucket(key)) or key in self._withheld

    @cached_property
    def _withheld(self) -> set[int]:
        texts = self.spec.withheld.texts if self.spec.withheld else ()
        return {document_key(text) for spec in texts for text in Source(self._job, spec).documents()}


def _without_answers(row: Row, conversations: Sequence[str]) -> dict[str, str]:
    values = row.record.values
    with blamed_on(f"{row.where}:{row.record.line}") if conversations else nullcontext():
        return values | {column: prompts(values[column], column)[-1] for column in conversations}


def row_ids(stored: Iterable[Sequence[int]]) -> tuple[RowId, ...]:
    return tuple(RowId(*row) for row in stored)

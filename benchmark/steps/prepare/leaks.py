"""Finds the training rows that repeat the input of a validation or test row, or share its group."""

import hashlib
import json
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from benchmark.canonical import UNHASHED
from benchmark.data.conversations import SYSTEM, exchanges, prompts, read_messages
from benchmark.data.readers.columns import Nested
from benchmark.errors import InputError, blamed_on
from benchmark.steps.source import RowId, Source, SourceSpec
from benchmark.steps.step import Job, Result, Spec
from benchmark.tasks.preprocessors import PREPROCESSORS
from benchmark.tasks.splits import folded

KEYS = "keys.npy"
KEEP = "keep_overlap: true"


class _Keys(NamedTuple):
    """Hashes of one row. A blank text has none."""

    input: list[int]
    """A conversation has one for each answer that is learnt. Only the last is scored."""
    group: list[int]
    elsewhere: list[int]
    """What another task may have as its input: one of the row's texts, or its inputs under other column names."""


class ScoredKeysResult(Result):
    keys: int


class ScoredKeysSpec(Spec[ScoredKeysResult]):
    """Hashes the inputs and groups of a task's validation and test rows."""

    action, result_type = "scored_keys", ScoredKeysResult

    sources: tuple[SourceSpec, ...]

    def run(self, job: Job) -> ScoredKeysResult:
        hashes: set[int] = set()
        for spec in self.sources:
            for _, keys in _keyed(Source(job, spec)):
                hashes.update(keys.input[-1:], keys.group, keys.elsewhere[:1])
        np.save(job.folder / KEYS, np.array(sorted(hashes), np.uint64))
        return ScoredKeysResult(keys=len(hashes))


@dataclass(frozen=True)
class Guard:
    """A scored task, as some training rows must be kept apart from it."""

    kind: Literal["own", "other", "same_file"]
    """The rows are its own, those of another task, or only read from the same file."""
    shared: tuple[SourceSpec, ...]
    """Its splits that share a file with the rows."""


class LeaksResult(Result):
    rows: Sequence[Sequence[int]]
    read: int
    inputs: int
    """Rows that repeat an input."""
    groups: int
    """Rows that only share a group."""


class LeaksSpec(Spec[LeaksResult]):
    action, result_type = "leaks", LeaksResult

    source: SourceSpec
    guards: tuple[Guard, ...]
    name: str = field(metadata=UNHASHED)

    def run(self, job: Job) -> LeaksResult:
        own, others, places = set[int](), set[int](), dict[tuple[str, int, int], str]()
        for guard, folder in zip(self.guards, job.series("keys"), strict=True):
            scored = set(np.load(folder / KEYS).tolist())
            own |= scored if guard.kind == "own" else set()
            others |= scored if guard.kind == "other" else set()
            for shared in (Source(job, spec) for spec in guard.shared):
                for row, keys in _keyed(shared):
                    if reason := _reason(keys.input, keys.group, scored):
                        places |= dict.fromkeys(shared.places(row), reason)
        source, leaks, count = Source(job, self.source), {}, 0
        for row, keys in _keyed(source):
            count += 1
            reasons = [_reason(keys.input, keys.group, own), _reason(keys.elsewhere, keys.group, others)]
            if found := [*filter(None, [*reasons, *map(places.get, source.places(row))])]:
                leaks[row] = "inputs" in found
        if len(leaks) == count:
            raise InputError(
                f"{source.place}: each of its {count:,} rows to train on repeats the input of a validation or test "
                f"row, or shares its group, so none is left. Give it other rows. To train on them all the same, set "
                f"{KEEP}."
            )
        repeats = sum(leaks.values())
        return LeaksResult(rows=list(leaks), read=count, inputs=repeats, groups=len(leaks) - repeats)


def _reason(inputs: list[int], group: list[int], scored: set[int]) -> str | None:
    return "inputs" if not scored.isdisjoint(inputs) else "groups" if not scored.isdisjoint(group) else None


def _keyed(source: Source) -> Iterator[tuple[RowId, _Keys]]:
    with blamed_on(source.place):
        if (keys := source.spec.keys) and keys.messages:
            yield from _keyed_conversations(source, keys.messages, keys.group)
        elif keys:
            yield from _keyed_examples(source, keys.inputs, keys.targets, keys.group, keys.preprocessor)
        else:  # a corpus's rows are known by their place alone
            yield from ((row.id, _Keys([], [], [])) for row in source.rows([source.spec.text or ""], ()))
        source.check_unchanged()


def _keyed_examples(
    source: Source, inputs: Sequence[str], targets: Sequence[str], group: str | None, preprocessor: str | None
) -> Iterator[tuple[RowId, _Keys]]:
    maker = PREPROCESSORS[preprocessor] if preprocessor else None
    made, needed = ([*maker.adds, *maker.stand_ins], [*maker.needs, *maker.nested]) if maker else ((), [])
    columns = list(dict.fromkeys(column for column in (*inputs, *targets, *needed) if column not in made))
    optional = [group] if group and group not in columns else []
    for row, where, record in source.rows(columns, maker.nested if maker else columns, optional):
        values: dict[str, Any] = record.values
        if maker:
            try:
                values = values | dict(next(maker.rows({**values, **maker.stand_ins}, False)).changes)
            except InputError as error:
                raise InputError(f"{where}:{record.line}: {error}") from None
        texts, answers = ([_plain(values.get(column, "")) for column in side] for side in (inputs, targets))
        elsewhere = [" ".join(sorted(texts)), *texts[: len(texts) * (len(texts) > 1)], *answers]
        yield row, _Keys(_hashes("input", [" ".join(texts)]), _group(values, group), _hashes("text", elsewhere))


def _keyed_conversations(source: Source, column: str, group: str | None) -> Iterator[tuple[RowId, _Keys]]:
    for row, where, record in source.rows([column], [column], [group] if group else []):
        with blamed_on(f"{where}:{record.line}"):
            asked = prompts(record.values[column], column)
            answers = [answer for _, answer in exchanges(read_messages(record.values[column], column))]
        said = [" ".join(content for role, content in each.messages if role != SYSTEM) for each in reversed(asked)]
        inputs, elsewhere = list(map(_plain, asked)), list(map(_plain, [*said, *answers]))
        yield row, _Keys(_hashes("input", inputs), _group(record.values, group), _hashes("text", elsewhere))


def _group(values: dict[str, str], column: str | None) -> list[int]:
    return _hashes(f"group {folded(column)}", [_plain(values.get(column, ""))]) if column else []


def _plain(cell: str) -> str:
    if isinstance(cell, Nested) and isinstance(items := json.loads(cell), list):
        cell = " ".join(map(str, items))
    return folded(unicodedata.normalize("NFC", cell))


def _hashes(kind: str, texts: Sequence[str]) -> list[int]:
    encoded = (f"{kind}\0{text.strip()}".encode() for text in texts if text.strip())
    return [int.from_bytes(hashlib.blake2b(each, digest_size=8).digest()) for each in encoded]

"""The first rows of a file, column by column, through the readers that `run` uses."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmark.data.entities import OUTSIDE, TAG
from benchmark.data.readers.columns import Nested, missing_column, positions_of
from benchmark.data.readers.files import Files, records
from benchmark.data.readers.json_records import FIRST_CHARACTERS, FIRST_ROWS, Scanner, json_names
from benchmark.data.readers.records import COLUMNAR, Record, file_format
from benchmark.data.spelling import as_number, caseless_class_of
from benchmark.errors import InputError
from benchmark.init.header import table_names
from benchmark.init.names import plain, role_of
from benchmark.metrics.segmentation import has_unspaced_script, split_words
from benchmark.settings.document import UNPRINTABLE

_MOST_COLUMNS = 200
_JUDGED = 300  # characters of a cell
# Two words, or a script that puts no space between them.
_PROSE = re.compile(r"[^\W\d][,.:;!?]?\s+[^\W\d]|[\u0e00-\u0eff\u3040-\u9fff]{4}")
_LITERAL = re.compile(r"""\[\s*["'{\[\]]|\{\s*["']|\[[-\d\s,.]+\]?$""")
_MESSAGE = re.compile(r"(.+)\.(role|from)", re.IGNORECASE)
_CONTENT = re.compile(r"(.+?)\.(content|value)(\..+)?", re.IGNORECASE)
LONGEST_CLASS, _LONGEST_NAME = 4, 3  # words


def word_count(text: str) -> float:
    """In a script without spaces, a word has about two characters."""
    return len(split_words(text)) / (1 + has_unspaced_script(text))


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    """As a template names it."""
    cells: list[str]
    class_names: Sequence[str] = ()
    """What its numbers stand for, where the file says so."""
    fault: str = ""
    """Why it cannot be read."""

    @cached_property
    def role(self) -> str | None:
        """A `user` is a name, or else what the user said."""
        is_said = plain(self.name) == "user" and self.is_prose and self.words > _LONGEST_NAME
        return "instruction" if is_said else role_of(self.name)

    @cached_property
    def parsed(self) -> list[Any]:
        """Its lists and objects, if each filled cell is one. A table holds them as JSON text."""
        with suppress(ValueError, RecursionError):
            filled = [cell for cell in self.cells if cell.strip()]
            if all(cell.lstrip()[0] in "[{" for cell in filled):
                return list(map(json.loads, filled))
        return []

    @cached_property
    def lists(self) -> list[list[Any]]:
        return self.parsed if all(isinstance(each, list) for each in self.parsed) else []

    @cached_property
    def texts(self) -> list[str]:
        """Of each row. The items of a list are joined."""
        return [_joined(cell) if isinstance(cell, Nested) else cell.strip() for cell in self.cells]

    @cached_property
    def filled(self) -> list[str]:
        return [text[:_JUDGED] for text in self.texts if text]

    @cached_property
    def classes(self) -> Counter[str]:
        return Counter(map(caseless_class_of, self.filled))

    @cached_property
    def words(self) -> float:
        return fmean(map(word_count, self.filled[:500] or [""]))

    @cached_property
    def has_classes(self) -> bool:
        return 0 < 2 * len(self.classes) <= len(self.filled) and self.words <= LONGEST_CLASS

    @cached_property
    def has_numbers(self) -> bool:
        parts = (text.replace(",", ".").split() for text in self.filled)
        return sum(all(as_number(part) is not None for part in each) for each in parts) > 0.9 * len(self.filled)

    @cached_property
    def is_prose(self) -> bool:
        return 2 * sum(bool(_PROSE.search(text)) for text in self.filled) > len(self.filled) and not self.has_classes

    @property
    def is_metadata(self) -> bool:
        return self.role == "metadata" or (self.role == "origin" and not self.is_prose)

    @property
    def is_constant(self) -> bool:
        return len(set(self.texts)) == 1 < len(self.texts) and not self.fault

    @cached_property
    def has_tags(self) -> bool:
        """Of entities."""
        tags = [tag for text in self.filled[:200] for tag in text.split()]
        return sum(bool(TAG.fullmatch(tag)) for tag in tags) > 0.9 * len(tags) and OUTSIDE in tags

    @property
    def has_brackets(self) -> bool:
        """Each cell is text that spells a list or an object, as JSON or Python does."""
        return bool(self.filled) and not self.is_nested and all(map(_LITERAL.match, self.filled))

    @property
    def is_nested(self) -> bool:
        return any(isinstance(cell, Nested) for cell in self.cells)

    def holds(self, other: "Column") -> bool:
        """The other's text is a part of its own, in all rows that have one."""
        pairs = zip(self.texts, other.cells, strict=True)
        found = [first in text for text, cell in pairs if (first := _first(cell))]
        return bool(found) and all(found)

    def matches(self, other: "Column") -> bool:
        """They spell the same classes in two ways."""
        own, theirs = set(self.texts), set(other.texts)
        pairs = set(zip(self.texts, other.texts, strict=True))
        return 1 < len(own) == len(theirs) == len(pairs) <= len(self.texts) / 2


def _joined(cell: str) -> str:
    items = json.loads(cell)
    return " ".join(map(str, items)).strip() if isinstance(items, list) else cell


def _first(cell: str) -> str:
    items = json.loads(cell) if isinstance(cell, Nested) else None
    return str(items[0] if items else "").strip() if isinstance(items, list) else cell.strip()


@dataclass
class Limited:
    """The first records of a file, however large."""

    source: Iterable[tuple[Path, Record]]
    rows: int
    characters: int
    read: int = 0
    is_whole: bool = False

    def __iter__(self) -> Iterator[tuple[Path, Record]]:
        room = self.characters
        for path, record in self.source:
            if self.read == self.rows or room < 0:
                return
            self.read, room = self.read + 1, room - sum(map(len, record.values.values()))
            yield path, record
        self.is_whole = True


@dataclass(frozen=True)
class Sample:
    files: Files
    columns: list[Column] = field(default_factory=list)
    is_whole: bool = False

    def has_one_value(self, column: Column) -> bool:
        """In the whole file. In the first rows of a sorted one, the label has one value too."""
        return column.is_constant and self.is_whole

    @property
    def possible_answers(self) -> list[Column]:
        """Classes whose name makes them a likely note on the row, such as `type` or `team_id`."""
        named = (column for column in self.columns if column.role in ("origin", "id"))
        return [column for column in named if column.has_classes and not self.has_one_value(column)]

    def column(self, name: str) -> Column:
        names = [column.name for column in self.columns]
        if not (positions := positions_of(name, names)):
            raise missing_column(name, names, str(self.files.paths[0]))
        if (found := self.columns[positions[0]]).fault:
            raise InputError(found.fault)
        return found


def read_sample(files: Files, named: Sequence[str], encoding: str, names: Sequence[str] = ()) -> Sample:
    """`named` are columns that the user has named, and `names` all of them, where the file's layout gives them."""
    path, names = files.paths[0], files.columns or files.naming.header or names
    names, class_names = (list(names), {}) if names else _stored(path, named, encoding)
    stored = [name for name in _whole_conversations(names) if name.strip()]
    if len(stored) > _MOST_COLUMNS and not named:
        raise InputError(f"{path}: it has over {_MOST_COLUMNS} columns. Name those to use with --input and --target.")
    if len(stored) > _MOST_COLUMNS:
        stored = [name for name in stored if positions_of(name, named)]
    # On one line, as which the readers find it too.
    spelt = [" ".join(name.split()) for name in stored]
    faults = {
        name: f"{path}: the column {name!r} is there twice, or has a brace or an unprintable character. Rename it."
        for name in spelt
        if "{" in name or "}" in name or UNPRINTABLE.search(name) or len(positions_of(name, stored)) > 1
    }
    if spelt and faults.keys() == set(spelt):
        raise InputError(faults[spelt[0]])
    usable = [name for name in spelt if name not in faults] or ["text"]
    try:
        cells, is_whole = _cells(files, usable, encoding)
    except InputError:
        # A column of images need not be used. A broken file fails with every column.
        cells, is_whole = {}, False
        for name in usable:
            try:
                cells |= _cells(files, [name], encoding)[0]
            except InputError as error:
                faults[name] = str(error)
        if not cells:
            raise
    rows = min(map(len, cells.values()))
    columns = (
        Column(name, cells.get(name, [""] * rows)[:rows], class_names.get(name, ()), faults.get(name, ""))
        for name in dict.fromkeys(spelt or usable)
    )
    return Sample(files, list(columns), is_whole)


def _stored(path: Path, named: Sequence[str], encoding: str) -> tuple[list[str], dict[str, list[str]]]:
    """The names of the columns, and of their classes. There are none for a file that the readers will refuse."""
    if (form := file_format(path)) in COLUMNAR:
        from benchmark.data.readers.columnar import described_columns

        return list(described := described_columns(path, form)), described
    if form != "json":
        return table_names(path, named, encoding), {}
    firsts = [pairs for _, pairs in islice(Scanner(path, encoding).objects(), 2)]
    if len(firsts) == 1 and any(isinstance(value, list | tuple) for _, value in firsts[0]):
        raise InputError(
            f"{path}: it is one object, with the rows inside it. Save one object a line for each row, or one array "
            'of them. In pandas, that is to_json(orient="records").'
        )
    return json_names(path, encoding), {}


def _whole_conversations(names: list[str]) -> list[str]:
    """`messages` in place of `messages.role` and `messages.content`."""
    wholes = {found[1] for name in names if (found := _MESSAGE.fullmatch(name))}
    wholes &= {found[1] for name in names if (found := _CONTENT.fullmatch(name))}
    owners = [next((whole for whole in wholes if name.startswith(f"{whole}.")), name) for name in names]
    return [name for at, name in enumerate(owners) if name not in wholes or owners.index(name) == at]


def _cells(files: Files, names: Sequence[str], encoding: str) -> tuple[dict[str, list[str]], bool]:
    is_sparse = file_format(files.paths[0]) == "json"
    found = records(files, () if is_sparse else names, encoding, names, names if is_sparse else ())
    limited = Limited(found, FIRST_ROWS, FIRST_CHARACTERS)
    rows = [record.values for _, record in limited]
    return {name: [row.get(name, "") for row in rows] for name in names}, limited.is_whole

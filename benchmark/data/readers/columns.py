"""Finds the columns that a task needs among a file's, and reads a typed cell as text."""

import json
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from datetime import date, time
from decimal import Decimal
from typing import NamedTuple

from benchmark.data.readers.text_files import SURROGATE
from benchmark.errors import InputError
from lightning_modules.config.checks import suggestion

_NAMES_SHOWN = 30
_ITEMS_SEEN = 4


def positions_of(column: str, names: Sequence[str]) -> list[int]:
    """The exact spelling wins. Failing that, letter case and spacing do not count."""
    exact = [position for position, name in enumerate(names) if name == column]
    return exact or [position for position, name in enumerate(names) if _folded(name) == _folded(column)]


def locate(names: Sequence[str], columns: Sequence[str], optional: Sequence[str], where: str) -> dict[str, int]:
    """The position of each needed column, and of each optional one that is there."""
    located = {}
    for column in (*columns, *optional):
        positions = positions_of(column, names)
        if len(positions) > 1:
            raise InputError(f'{where}: the column "{column}" is there {len(positions)} times. Rename all but one.')
        if positions:
            located[column] = positions[0]
        elif column in columns:
            raise missing_column(column, names, where)
    return located


class Field(NamedTuple):
    """A stored column, or a part of the objects that it holds, as in `answers.text`."""

    position: int
    keys: str = ""

    def of(self, value: object) -> object:
        """Of a list of objects, it is the list of their parts. Raises `NoSuchKey`."""
        if not self.keys or value is None:
            return value
        if isinstance(value, list):
            return [self.of(item) for item in value]
        pairs = list(value.items()) if isinstance(value, dict) else value if isinstance(value, tuple) else ()
        if not (inner := find_field(self.keys, [str(key) for key, _ in pairs])):
            raise NoSuchKey(f'there is no key "{self.keys}" among: {", ".join(str(key) for key, _ in pairs) or "none"}')
        return inner.of(pairs[inner.position][1])


class NoSuchKey(InputError):
    pass


def find_field(column: str, names: Sequence[str]) -> Field | None:
    """A name that has a dot itself wins."""
    name = column
    while name and not positions_of(name, names):
        name = name.rpartition(".")[0]
    return Field(positions_of(name, names)[0], column[len(name) + 1 :]) if name else None


def locate_fields(
    names: Sequence[str], columns: Sequence[str], optional: Sequence[str], where: str
) -> dict[str, Field]:
    """As `locate`, for a format whose cells may be objects."""
    parts = {name: field for name in (*columns, *optional) if (field := find_field(name, names)) and field.keys}
    located = locate(names, [column for column in columns if column not in parts], optional, where)
    return {column: Field(position) for column, position in located.items()} | parts


def field_text(field: Field, value: object, column: str, may_nest: bool) -> str:
    try:
        return cell_text(field.of(value) if field.keys else value, column, may_nest)
    except NoSuchKey as error:
        raise NoSuchKey(f'no column "{column}": {error}. Use one of these.') from None


def field_names(name: str, value: object, depth: int = 3) -> Iterator[str]:
    """The name of a column, or else those of the parts of its objects."""
    items = value[:_ITEMS_SEEN] if isinstance(value, list) else [value]
    pairs = [pair for item in items if isinstance(item, tuple | dict) for pair in dict(item).items()]
    if not (pairs and depth):
        yield name
    for key, part in pairs if depth else ():
        yield from field_names(f"{name}.{key}", part, depth - 1)


def missing_column(column: str, names: Sequence[str], where: str) -> InputError:
    shown = [" ".join(name.split())[:60] for name in names if name.strip()]
    listing = ", ".join(shown[:_NAMES_SHOWN]) + (", ..." if len(shown) > _NAMES_SHOWN else "")
    advice = suggestion(column, shown)
    if not advice.startswith("Did you mean"):
        advice = "Use one of these, or add the column to the file."
    return InputError(f'{where}: no column "{column}". The columns are: {listing or "none"}. {advice}')


def _folded(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()


_NESTED_DEPTH = 2  # no task reads deeper


class Nested(str):
    """A list or an object, as JSON. Its type tells it from a text that only looks like one."""


class Absent(str):
    """The empty text of a key that this JSON object lacks, and others of its file have."""


def cell_text(value: object, column: str, may_nest: bool) -> str:
    """An object is a tuple of pairs, or a dict. The caller adds the place to an error."""
    if isinstance(value, list | tuple | dict):
        if not may_nest:
            kind = "a list" if isinstance(value, list) else "an object"
            raise InputError(f'"{column}" holds {kind}, not text. Put the text in a column of its own.')
        value = Nested(json.dumps(_plain(value, column, _NESTED_DEPTH), ensure_ascii=False))
    text = _as_text(value, column)
    if not text.isascii() and (half := SURROGATE.search(text)):
        raise InputError(f'"{column}" holds \\u{ord(half[0]):04x}, which is half of a character. Remove it.')
    return text


def texts_of(cell: str, column: str) -> list[str]:
    """Of a column that was read as `nested`: the one text, or those of the list."""
    if not isinstance(cell, Nested):
        return [cell]
    items = json.loads(cell)
    if not items or not isinstance(items, list) or any(isinstance(item, list | dict) for item in items):
        raise InputError(f'"{column}" must be a text or a list of one or more texts, not {cell[:80]}. Correct the row.')
    return [_as_text(item, column) for item in items]


def _plain(value: object, column: str, depth: int) -> object:
    if isinstance(value, list):
        return [_plain(item, column, depth - 1) for item in value] if depth else None
    if isinstance(value, tuple | dict):
        return {key: _plain(item, column, depth - 1) for key, item in dict(value).items()} if depth else None
    return value if isinstance(value, str | bool | None) else _as_text(value, column)


def _as_text(value: object, column: str) -> str:
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):  # as pandas writes a missing value
        return ""
    if isinstance(value, int | float):
        return json.dumps(value)
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, date | time):
        return str(value)
    raise InputError(f'"{column}" holds {type(value).__name__} values, not text. Store it as strings.')

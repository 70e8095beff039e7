"""Records from JSON Lines, one JSON array of objects or SQuAD's file, without loading the whole file."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from benchmark.data.readers.columns import (
    Absent,
    Field,
    NoSuchKey,
    field_names,
    field_text,
    locate_fields,
    missing_column,
    positions_of,
)
from benchmark.data.readers.text_files import MAX_LINES, MAX_RECORD, read_pieces, too_large
from benchmark.errors import InputError

# Numbers keep their spelling. An object becomes a tuple of pairs, in which a repeated key still shows.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=float, object_pairs_hook=tuple)
_VERSION = r'"version"\s*:\s*(?:"[^"]*"|[\d.]+)\s*'
_SQUAD = re.compile(
    rf'\{{\s*(?:{_VERSION},\s*)?"data"\s*:\s*(?=\[\s*\{{\s*(?:"\w+"\s*:\s*"(?:[^"\\]|\\.)*"\s*,\s*)*"paragraphs"\s*:)'
)
_AFTER_SQUAD = re.compile(rf"(?:,\s*{_VERSION})?\}}")
_LOOKAHEAD = 4096
FIRST_ROWS, FIRST_CHARACTERS = 5000, 20_000_000
"""A key is a column if one of so many rows has it."""
_MOST_NAMES = 1000
_NOT_SPACE = re.compile(r"\S")
_PIECE = 1 << 20
_LAYOUT = 'Write one object a line, such as {"text": "..."}, or one array of such objects.'

Pairs = tuple[tuple[str, Any], ...]


def read_json(
    path: Path, columns: Sequence[str], optional: Sequence[str], encoding: str, nested: Collection[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """A row may lack a key that other rows have, as long as it has one of the needed columns."""
    stored = cache(partial(json_names, path, encoding))

    @cache
    def is_stored(column: str) -> bool:
        return bool(positions_of(column, [*stored(), *(name.partition(".")[0] for name in stored())]))

    known_keys, fields, lacking = None, dict[str, Field](), dict[str, str]()
    for line, pairs in Scanner(path, encoding).objects():
        keys = [key for key, _ in pairs]
        if keys != known_keys:
            known_keys, fields = keys, locate_fields(keys, (), (*columns, *optional), f"{path}:{line}")
            lacking = {column: Absent() for column in columns if column not in fields}
            for column in lacking:
                if not is_stored(column):
                    raise missing_column(column, list(dict.fromkeys([*keys, *stored()])), f"{path}:{line}")
                if len(lacking) == len(columns):
                    raise missing_column(column, keys, f"{path}:{line}")
        values = lacking.copy()
        for column, field in fields.items():
            try:
                values[column] = field_text(field, pairs[field.position][1], column, column in nested)
            except InputError as error:
                if not (isinstance(error, NoSuchKey) and is_stored(column)):
                    raise InputError(f"{path}:{line}: {error}") from None
                values[column] = Absent()
        yield line, values


def json_names(path: Path, encoding: str) -> list[str]:
    """The columns of the first rows. For one that holds objects, the names of its parts."""
    names: dict[str, None] = {}
    scanner = Scanner(path, encoding)
    for _, pairs in islice(scanner.objects(), FIRST_ROWS):
        names |= dict.fromkeys(name for key, value in pairs for name in field_names(key, value))
        if scanner.characters > FIRST_CHARACTERS or len(names) > _MOST_NAMES:
            break
    # A null or an empty list shows no parts. A key that merely has a dot, as "a.b" beside "a", is rare.
    wholes = {name[: dot.start()] for name in names for dot in re.finditer(r"\.", name)}
    return [name for name in names if name not in wholes]


def _questions(article: Pairs) -> Iterator[Pairs]:
    """As the hub has them, one a row."""
    for paragraph in map(dict, dict(article)["paragraphs"]):
        for question in map(dict, paragraph["qas"]):
            answers = [dict(answer) for answer in question["answers"]]
            parts = tuple((key, [answer.get(key) for answer in answers]) for key in ("text", "answer_start"))
            about = ("id", question.get("id")), ("title", dict(article).get("title"))
            yield *about, ("context", paragraph["context"]), ("question", question["question"]), ("answers", parts)


class Scanner:
    """A position in a window that moves through the file."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path = path
        self.pieces = read_pieces(path, encoding, _PIECE, newline=None)
        self.window = ""
        self.position = 0
        self.line = 1
        self.characters = 0
        """How many it has passed."""

    def objects(self) -> Iterator[tuple[int, Pairs]]:
        if self._peek() == "[":
            yield from self._array()
        elif self._skip(_SQUAD):
            yield from self._squad()
        else:
            while self._peek():
                yield self._object()
        if self._peek():
            raise self._broken("more follows the array")

    def _squad(self) -> Iterator[tuple[int, Pairs]]:
        for line, article in self._array():
            try:
                rows = list(_questions(article))
            except (KeyError, TypeError, ValueError):
                raise InputError(
                    f"{self.path}:{line}: in SQuAD's layout, each paragraph has a context and qas, and each of those "
                    "a question and answers. This article does not. Correct it."
                ) from None
            yield from ((line, row) for row in rows)
        if not self._skip(_AFTER_SQUAD):
            raise self._broken('expected "version" or "}" after the data')

    def _skip(self, pattern: re.Pattern[str]) -> bool:
        self._peek()
        if len(self.window) - self.position < _LOOKAHEAD:
            self._read(_LOOKAHEAD)
        found = pattern.match(self.window, self.position)
        self._move_to(found.end() if found else self.position)
        return bool(found)

    def _array(self) -> Iterator[tuple[int, Pairs]]:
        self._accept("[")
        while not self._accept("]"):
            yield self._object()
            if not self._accept(",") and self._peek() != "]":
                raise self._broken('expected "," or "]"')

    def _object(self) -> tuple[int, Pairs]:
        if self._peek() != "{":
            raise self._broken("expected an object")
        while True:
            try:
                pairs, end = _DECODER.raw_decode(self.window, self.position)
            except RecursionError:
                raise self._broken("nested too deeply") from None
            except json.JSONDecodeError as error:
                # No token spans lines, so more text cannot mend a fault that has a line break after it.
                if "\n" in self.window[error.pos :]:
                    raise self._broken_at(error) from None
                held = len(self.window) - self.position
                if held >= MAX_RECORD or self.window.count("\n", self.position) >= MAX_LINES:
                    cut_short = error.msg.startswith("Unterminated") or error.pos > len(self.window) - 10
                    raise (too_large(self.path, self.line) if cut_short else self._broken_at(error)) from None
                if not self._read(min(3 * held, MAX_RECORD - held)):
                    raise self._broken_at(error) from None
            else:
                line = self.line
                self._move_to(end)
                return line, pairs

    def _peek(self) -> str:
        """The next character that is not white space, or nothing at the end of the file."""
        skipped = 0
        while not (found := _NOT_SPACE.search(self.window, self.position)):
            if (skipped := skipped + len(self.window) - self.position) >= MAX_RECORD:
                raise too_large(self.path, self.line)
            self._move_to(len(self.window))
            if not self._read(1):
                return ""
        self._move_to(found.start())
        return found[0]

    def _accept(self, character: str) -> bool:
        found = self._peek() == character
        self.position += found
        return found

    def _move_to(self, position: int) -> None:
        self.line += self.window.count("\n", self.position, position)
        self.characters += position - self.position
        self.position = position

    def _read(self, characters: int) -> bool:
        parts = [self.window[self.position :]]
        for line, piece in self.pieces:
            parts.append(piece)
            characters -= len(piece)
            if characters <= 0 or line - self.line >= MAX_LINES:
                break
        if len(parts) > 1:
            self.window, self.position = "".join(parts), 0
        return len(parts) > 1

    def _broken_at(self, error: json.JSONDecodeError) -> InputError:
        line = self.line + self.window.count("\n", self.position, error.pos)
        near = self.window[max(self.position, error.pos - 20) : error.pos + 20]
        return self._broken(f"{error.msg.removesuffix(' at')} on line {line}, near {near!r}")

    def _broken(self, reason: str) -> InputError:
        return InputError(f"{self.path}:{self.line}: broken JSON: {reason}. {_LAYOUT}")

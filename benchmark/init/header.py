"""Which row of a table names its columns, and whether a file of plain text is a table after all."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from benchmark.data.readers.delimited import HEADER_LINES, find_header, first_rows
from benchmark.data.readers.records import SEPARATORS, file_format
from benchmark.data.readers.spreadsheet import find_table, sheets
from benchmark.data.readers.text_files import read_lines
from benchmark.data.spelling import as_number, caseless_class_of
from benchmark.errors import InputError
from benchmark.init.names import choice_family, language_of, role_of
from benchmark.metrics.segmentation import split_words

_LINES = 200
_MOSTLY = 0.9
_LONGEST_NAME = 4  # words
_LABEL_BESIDE_TEXT = (re.compile(r"^([-+]?\d+)\s"), re.compile(r"\s([-+]?\d+)$"), re.compile(r"\S ?@(\w+)$"))

Rows = list[tuple[int, list[str]]]


def table_names(path: Path, named: Sequence[str], encoding: str) -> list[str]:
    """The columns that the user `named` show the header as they will to `run`. Empty for an empty file."""
    form = file_format(path)
    if named and form == "xlsx":
        return table[0] if (table := find_table(path, named)) else []
    if named:
        top = [text for _, text in islice(read_lines(path, encoding), HEADER_LINES)]
        return header.names if (header := find_header(top, named, SEPARATORS[form], path)) else []
    rows = _only_table(path)[:_LINES] if form == "xlsx" else first_rows(path, encoding, SEPARATORS[form], _LINES)
    return _header(rows, path) if rows else []


def require_no_header(path: Path, rows: list[list[str]]) -> None:
    """Of the first rows under --columns. Its names would be an example, and one of them a class."""
    first, *data = rows[:_LINES]
    is_like_names = all(" " not in cell.strip() for cell in first) or all(map(role_of, _filled(first)))
    if data and is_like_names and _stands_out(first, data) and not _mostly_names(data):
        raise InputError(
            f"{path}: its first row ({', '.join(first)[:80]}) looks like a header, and --columns is for a table "
            "without one. Go without --columns or, if the row is data, move it further down."
        )


def _only_table(path: Path) -> Rows:
    """A sheet of one column beside it is taken for notes."""
    found = sheets(path)
    tables = {title: rows for title, rows in found.items() if len(rows[0][1]) > 1} or found
    if len(tables) > 1:
        raise InputError(
            f"{path}: several sheets hold a table ({', '.join(tables)}). Name the columns of one with --input and "
            "--target. If they have the same columns, save each as a file of its own."
        )
    return next(iter(tables.values()), [])


def _header(rows: Rows, path: Path) -> list[str]:
    width = Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0][0]
    body = [cells for _, cells in rows if len(cells) == width]
    is_spaced = sum(map(_is_spaced, body)) > len(body) / 2
    is_wide = sum(len(_filled(cells)) > 1 for cells in body) > len(body) / 2

    def usual(cells: list[str]) -> int:
        """A class may be called "question" too."""
        others = [other for other in body if other != cells]
        names = (cell for at, cell in enumerate(cells) if not any(other[at : at + 1] == [cell] for other in others))
        return sum(bool(role_of(cell) or language_of(cell) or choice_family(cell)) for cell in names)

    def is_title(cells: list[str]) -> bool:
        if len(cells) != width or (is_wide and len(_filled(cells)) < 2):
            return True
        # A sentence with a comma, above what looks like a header.
        below = body[body.index(cells) + 1 :] if _is_spaced(cells) and not is_spaced else []
        return len(below) > 1 and _stands_out(below[0], below[1:])

    untitled = [row for row in rows if not is_title(row[1])] or rows
    sure = (row for row in rows[:HEADER_LINES] if _are_names(row[1]) and usual(row[1]) >= min(2, width))
    line, names = next(sure, untitled[0])
    # Only a few rows may stand above it, or it is a row of data that happens to look like names.
    if sum(at < line for at, _ in untitled) > 3:
        line, names = untitled[0]
    below = [(at, cells) for at, cells in rows if at > line and len(cells) == len(names) and cells != names]
    data = [cells for _, cells in below]
    # "send a message" is a usual name too, and also a text. The class beside it tells which.
    is_text = usual(names) == 1 and any(" " in name.strip() for name in names) and data and _fits(names, data)
    if (is_text or not (usual(names) and _are_names(names))) and data and not _stands_out(names, data):
        fault = f"{path}:{line}: this row looks like data, so the file seems to have no header."
        if width == 1:
            raise InputError(f'{fault} Put a row above it that says "text".')
        example = ",".join(["text", "label", *(f"c{number}" for number in range(3, width + 1))])
        raise InputError(
            f"{fault} Name its {width} columns in their order with --columns, as in --columns {example}. "
            "If the row is the header, name its columns with --input and --target."
        )
    if len(data) > 8 and _are_names(data[0]) and _fits(data[0], data[1:]) is False and not _mostly_names(data):
        raise InputError(
            f"{path}:{below[0][0]}: this row looks like units, or a second header. Delete it, or the title above it. "
            "If it is data, name the columns with --input and --target."
        )
    for at in (at for at, name in enumerate(names) if not name.strip()):
        if sum(bool(re.search(r"[^\W\d_]", cells[at])) for cells in data) > len(data) / 2 and at:
            raise InputError(
                f"{path}:{line}: column {at + 1} holds text, but has no name. Give it one, or go without it by "
                "naming the others with --input and --target."
            )
    return names


def _stands_out(cells: list[str], data: list[list[str]]) -> bool:
    fits = _fits(cells, data)
    if fits is None:
        return _are_names(cells) and not _mostly_names(data)
    has_numbers = any(_are_numbers(_filled(column)) for column in zip(*data, strict=True))
    return not fits and (has_numbers or _are_names(cells))


def _fits(cells: list[str], data: list[list[str]]) -> bool | None:
    """Whether it has a value of a column of numbers or of classes. None if it meets no such column."""
    fitting = []
    for cell, column in zip(cells, zip(*data, strict=True), strict=True):
        values = _filled(column)
        classes = Counter(map(caseless_class_of, values))
        if cell.strip() and _are_numbers(values):
            fitting.append(_are_numbers([cell]))
        elif cell.strip() and sum(count for count in classes.values() if count > 1) > 0.8 * len(values):
            fitting.append(caseless_class_of(cell) in classes)
    return any(fitting) if fitting else None


def _filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _are_numbers(values: list[str]) -> bool:
    return sum(as_number(value.replace(",", ".")) is not None for value in values) > _MOSTLY * len(values)


def _are_names(cells: list[str]) -> bool:
    return all(
        len(split_words(cell[:200])) <= _LONGEST_NAME and not cell.rstrip().endswith((*".!。",)) for cell in cells
    )


def _mostly_names(data: list[list[str]]) -> bool:
    """Then a row of names does not show."""
    return sum(map(_are_names, data)) > (1 - _MOSTLY) * len(data)


def _is_spaced(cells: list[str]) -> bool:
    return len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])


def require_running_text(path: Path, encoding: str) -> None:
    """A corpus of what is really a table, or JSON, would train without complaint."""
    lines = [text.strip() for _, text in islice(read_lines(path, encoding), _LINES)]
    filled, rows = _filled(lines), [cells for _, cells in first_rows(path, encoding, "\t", _LINES)]

    def mostly(count: int) -> bool:
        return count > _MOSTLY * len(filled) and len(filled) > 1

    ((width, even),) = Counter(map(len, rows)).most_common(1) or [(0, 0)]
    ((words, alike),) = Counter(len(line.split()) for line in filled).most_common(1) or [(0, 0)]
    data = [cells for cells in rows if len(cells) == width]
    has_classes = any(
        _are_numbers(list(each)) or 1 < len(set(each)) <= len(each) / 4 for each in zip(*data, strict=True)
    )
    is_last_a_tag = len({line.split()[-1] for line in filled}) <= len(filled) / 3
    labels = ([found[1] for line in filled if (found := each.search(line))] for each in _LABEL_BESIDE_TEXT)
    if mostly(sum(line[0] == "{" and line[-1] == "}" for line in filled)):
        fault = "its lines look like JSON. End its name in .jsonl"
    elif mostly(sum(line.startswith("__label__") for line in filled)):
        fault = "its lines start with fastText's labels. Save it as a table, with a column for them"
    elif mostly(alike) and words > 1 and is_last_a_tag and 3 * (len(lines) - len(filled)) in range(1, len(filled) + 1):
        fault = "it looks like CoNLL's columns, but only tags of entities can be read, such as O and B-PER. Use those"
    elif mostly(sum("\t" in line for line in filled)) or (width > 1 and mostly(even) and has_classes):
        fault = (
            "it looks like a table. Name its columns in their order with --columns, as in --columns text,label, "
            "or end its name in .tsv or .csv if it has a header"
        )
    elif any(mostly(len(each)) and 1 < len(set(each)) <= len(each) / 4 for each in labels):
        fault = "each line seems to have a label beside its text. Save it as a table, with a column for them"
    elif mostly(sum(" ||| " in line for line in filled)):
        fault = "its lines look like pairs with ||| between. Save it as a table, with a column for each side"
    elif mostly(sum(line[0] == "<" and line[-1] == ">" for line in filled)):
        fault = "it looks like XML. Save it as a table, or as JSON Lines"
    else:
        return
    raise InputError(f"{path}: {fault}. To pre-train on its lines as they are, give --text text.")

"""Records from CSV and TSV files as spreadsheets save them. The needed columns reveal the header and the separator."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from benchmark.data.readers.columns import locate, missing_column, positions_of
from benchmark.data.readers.text_files import MAX_LINES, MAX_RECORD, read_lines, too_large
from benchmark.errors import InputError

Lines = Iterator[tuple[int, str]]
Rows = Iterator[tuple[int, list[str]]]

HEADER_LINES, _HEADER_CHARACTERS = 50, 200_000  # how far down the header may be
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t|]*\s*', re.IGNORECASE)
_QUOTED_BY_A_WRITER = re.compile(r'"[^"]*+(?:""[^"]*+)++"')
_QUOTING = 'Put a cell that holds a separator, quote or line break in double quotes, and write a quote inside it as "".'


@dataclass(frozen=True)
class Header:
    """One line, read with one separator as if it were the header."""

    line: int
    last_line: int
    separator: str
    names: list[str]
    found: int  # how many of the needed columns it has
    quoted: bool
    spaced: bool  # typed as "a, b, c"

    @property
    def filled(self) -> int:
        return sum(bool(name.strip()) for name in self.names)


class _RowLimit:
    """The csv module limits a cell, but quoted line breaks let a row have any number of cells."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.characters = 0

    def applied(self, lines: Lines) -> Lines:
        for line, text in lines:
            if not self.characters:
                first = line
            self.characters += len(text)
            if self.characters >= MAX_RECORD or line - first >= MAX_LINES:
                raise too_large(self.path, first)
            yield line, text

    def end_row(self) -> None:
        self.characters = 0


def read_delimited(
    path: Path,
    columns: Sequence[str],
    optional: Sequence[str],
    encoding: str,
    usual_separator: str,
    names: Sequence[str] = (),
) -> Iterator[tuple[int, dict[str, str]]]:
    """`names` are the columns of a file that has no header."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    lines = read_lines(path, encoding)
    top, overlong = _top(lines)
    header: Header | None
    if names:
        header = _given_header([text for _, text in (*top, *overlong)], names, usual_separator)
    else:
        header = find_header([text for _, text in top], columns, usual_separator, path)
    if header is None:
        if overlong:
            raise InputError(
                f"{path}:{overlong[0][0]}: no header within the first {_HEADER_CHARACTERS:,} characters. "
                "Start the file with a line that names its columns."
            )
        return
    positions = locate(header.names, columns, optional, f"{path}:{header.line}")
    limit, width = _RowLimit(path), len(header.names)
    body = limit.applied(chain(top[header.last_line :], overlong, lines))
    rows = _tab_rows(body, width) if header.separator == "\t" and not header.quoted else _csv_rows(body, header, path)
    for line, cells in rows:
        limit.end_row()
        # Files that were joined end to end repeat their header.
        if not any(map(str.strip, cells)) or (cells == header.names and width > 1):
            continue
        if len(cells) != width:
            wanted = f"{width} columns are named" if names else f"the header on line {header.line} has {width}"
            raise InputError(
                f"{path}:{line}: this row has {len(cells)} cell(s), but {wanted}. "
                f"Give every row {width}, separated by {header.separator!r}. {_QUOTING}"
            )
        yield line, {column: cells[position] for column, position in positions.items()}


def first_rows(path: Path, encoding: str, usual_separator: str, count: int) -> list[tuple[int, list[str]]]:
    """The numbered rows of the first `count` lines, for those who do not know the columns yet. None is empty."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    top, room = [], 10 * _HEADER_CHARACTERS
    for _, text in islice(read_lines(path, encoding), count):
        top.append(text)
        if (room := room - len(text)) < 0:
            break
    return _split(top, _separator(top, usual_separator))


def _given_header(top: list[str], names: Sequence[str], usual_separator: str) -> Header:
    """It stands above the first line."""
    separator, start = _separator(top, usual_separator, len(names)), _start(top)
    quoted = all(_reading(top, index, separator, ()).quoted for index in range(start, len(top)))
    return Header(1, start, separator, list(names), 0, quoted, spaced=False)


def _declared(top: list[str]) -> str:
    declared = _SEPARATOR_LINE.fullmatch(top[0]) if top else None
    return declared[1] if declared and declared[1] not in '"\r' else ""


def _start(top: list[str]) -> int:
    """The index of the first line that is not Excel's `sep=`."""
    return 1 if _declared(top) else 0


def _candidates(top: list[str], usual: str) -> str:
    return _declared(top) or usual + ",;\t|"


def _separator(top: list[str], usual: str, width: int | None = None) -> str:
    """The one that gives most rows the same number of cells, or `width`."""

    def evenness(separator: str) -> float:
        widths = Counter(len(cells) for _, cells in _split(top, separator))
        even = widths[width] if width else max((rows for cells, rows in widths.items() if cells > 1), default=0)
        return even / widths.total() if 2 * even >= widths.total() > 0 else 0

    return max(_candidates(top, usual), key=evenness)


def _split(top: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """A line whose quote is not closed is cut at every separator, so that it takes no other line with it."""
    rows, index = [], _start(top)
    while index < len(top):
        cells, taken = top[index].rstrip("\r\n").split(separator), 1
        reader = csv.reader(islice(top, index, None), delimiter=separator, strict=True)
        with suppress(csv.Error):
            cells, taken = next(reader), reader.line_num
        if any(map(str.strip, cells)):
            rows.append((index + 1, cells))
        index += taken
    return rows


def _top(lines: Lines) -> tuple[list[tuple[int, str]], list[tuple[int, str]]]:
    """The lines that may hold the header, and the one that was read but ends too far down, if any."""
    top: list[tuple[int, str]] = []
    room = _HEADER_CHARACTERS
    for line, text in islice(lines, HEADER_LINES):
        if (room := room - len(text)) < 0:
            return top, [(line, text)]
        top.append((line, text))
    return top, []


def find_header(top: list[str], columns: Sequence[str], usual_separator: str, path: Path) -> Header | None:
    separators = _candidates(top, usual_separator)
    readings = (
        max((_reading(top, index, separator, columns) for separator in separators), key=_fit)
        for index in range(_start(top), len(top))
        if top[index].strip().strip(separators)
    )
    above: list[Header] = []
    for header in readings:
        if header.found == len(columns):
            break
        above.append(header)
    else:
        # The caller reports what the likeliest header lacks.
        return max(above, key=lambda header: (header.found, header.filled > 1), default=None)

    # A single name is weak evidence: it may also be the table's title, or a value in a table that lacks the column.
    if len(columns) == 1:
        below = next(readings, None)
        if below and below.found and below.filled > header.filled == 1:
            return below
        for rival in above:
            if rival.separator == header.separator and rival.filled >= header.filled:
                error = missing_column(columns[0], rival.names, f"{path}:{rival.line}")
                raise InputError(f"{error} If the header is on line {header.line}, delete the lines above it.")
    return header


def _fit(header: Header) -> tuple[int, int]:
    return header.found, len(header.names)


def _reading(top: list[str], index: int, separator: str, columns: Sequence[str]) -> Header:
    first, *others = top[index].split(separator)
    spaced = not first.startswith(" ") and bool(others) and all(cell.startswith(" ") for cell in others)
    reader = csv.reader(top[index:], delimiter=separator, skipinitialspace=spaced)
    try:
        names = next(reader)
    except csv.Error:
        names = []
    found = sum(bool(positions_of(column, names)) for column in columns)
    quoted = all(cell.startswith('"') for cell in (first, *others) if cell.strip())
    return Header(index + 1, index + reader.line_num, separator, names, found, quoted, spaced)


def _csv_rows(lines: Lines, header: Header, path: Path) -> Rows:
    texts = (text for _, text in lines)
    reader = csv.reader(texts, delimiter=header.separator, skipinitialspace=header.spaced, strict=True)
    line = header.last_line + 1
    try:
        for cells in reader:
            yield line, cells
            line = header.last_line + reader.line_num + 1
    except csv.Error:
        raise InputError(f"{path}:{line}: a quote in this row is not closed where its cell ends. {_QUOTING}") from None


def _tab_rows(lines: Lines, width: int) -> Rows:
    """Most TSV files, such as GLUE's, have no quoting, while spreadsheets and pandas quote as in CSV.

    So a quote is text, unless the row shows a writer's quoting: doubled quotes, or a tab or line break in a cell.
    """
    ahead: deque[tuple[int, str]] = deque()
    while numbered := (ahead.popleft() if ahead else next(lines, None)):
        line, text = numbered
        cells = text.rstrip("\r\n").split("\t")
        if any(cell.startswith('"') for cell in cells):
            reader = csv.reader(_lines_of_one_row(text, ahead, lines, width), delimiter="\t", strict=True)
            try:
                unquoted = next(reader)
            except csv.Error:
                unquoted = []
            if len(unquoted) == width and (
                reader.line_num > 1 or len(cells) != width or any(map(_QUOTED_BY_A_WRITER.fullmatch, cells))
            ):
                cells = unquoted
                for _ in range(reader.line_num - 1):
                    ahead.popleft()
        yield line, cells


def _lines_of_one_row(first: str, ahead: deque[tuple[int, str]], lines: Lines, width: int) -> Iterator[str]:
    """`first` and what follows it, kept in `ahead`. Two lines that are each a whole row are never joined."""
    text, whole_rows, taken = first, 0, 0
    while (whole_rows := whole_rows + (text.count("\t") == width - 1)) < 2:
        yield text
        if taken == len(ahead):
            ahead.extend(islice(lines, 1))
        if taken == len(ahead):
            return
        text = ahead[taken][1]
        taken += 1

"""Records from an .xlsx workbook. The needed columns reveal the sheet and the header."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from benchmark.data.readers.columns import locate
from benchmark.data.readers.delimited import HEADER_LINES, Header, find_header
from benchmark.data.readers.number_formats import as_shown
from benchmark.data.readers.text_files import unreadable
from benchmark.errors import InputError, first_line

MAX_UNPACKED = 50_000_000  # bytes of XML

Sheet = list[tuple[int, list[str]]]
"""The numbered rows that are not empty, all of one width."""


class _Failed(str):
    """What a formula shows in place of a value, such as #N/A."""


def read_spreadsheet(
    path: Path, columns: Sequence[str], optional: Sequence[str], names: Sequence[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """`names` are the columns of a sheet that has no header."""
    if not (table := find_table(path, columns, names)):
        return
    names, line, rows = table
    positions = locate(names, columns, optional, f"{path}:{line}")
    for line, cells in rows:
        if cells == names and len(names) > 1:
            continue
        values = {column: cells[position] for column, position in positions.items()}
        for column in (column for column, value in values.items() if isinstance(value, _Failed)):
            raise InputError(f'{path}:{line}: "{column}" shows the error {values[column]}. Correct the cell.')
        yield line, values


def find_table(path: Path, columns: Sequence[str], names: Sequence[str] = ()) -> tuple[list[str], int, Sheet] | None:
    """The names of the columns, the row that has them, and the rows below it."""
    if not (found := sheets(path)):
        return None
    if names:
        fitting = {title: rows for title, rows in found.items() if len(rows[0][1]) == len(names)}
        _refuse_several(path, list(fitting))
        for rows in fitting.values():
            return list(names), rows[0][0], rows
        raise InputError(f"{path}: {len(names)} column(s) are named, but no sheet has that many. Name each column.")
    headers = {title: _header(path, rows, columns) for title, rows in found.items()}
    _refuse_several(path, [title for title, header in headers.items() if header and header.found == len(columns)])
    title, header = max(headers.items(), key=lambda item: item[1].found if item[1] else -1)
    (line, cells), *rows = found[title][header.line - 1 if header else 0 :]
    return cells, line, rows


def _header(path: Path, rows: Sheet, columns: Sequence[str]) -> Header | None:
    top = ["\t".join(" ".join(cell.split()) for cell in cells) for _, cells in rows[:HEADER_LINES]]
    return find_header(top, columns, "\t", path)


def _refuse_several(path: Path, titles: Sequence[str]) -> None:
    if len(titles) > 1:
        raise InputError(
            f"{path}: several sheets have these columns ({', '.join(titles)}). "
            "Save each as a file of its own, or hide all but one."
        )


def sheets(path: Path) -> dict[str, Sheet]:
    """Those that are visible and not empty, by their title."""
    try:
        status = path.stat()
        return _sheets(path, (status.st_ino, status.st_ctime_ns, status.st_size))
    except InputError:
        raise
    except Exception as error:  # a damaged workbook fails in zipfile, the XML parser or openpyxl, each in its own way
        if isinstance(error, OSError) and error.errno:
            raise unreadable(path, error) from None
        raise InputError(
            f"{path}: cannot be read as a workbook ({first_line(error)}). "
            "Save it again as .xlsx, without a password, and do not gzip it."
        ) from None


@lru_cache(maxsize=3)
def _sheets(path: Path, version: object) -> dict[str, Sheet]:
    """Parsing is slow, and a split is read several times. `version` keeps the cache from outliving the file."""
    with zipfile.ZipFile(path) as archive:
        size = sum(part.file_size for part in archive.infolist() if not part.filename.startswith("xl/media/"))
    if size > MAX_UNPACKED:
        raise InputError(
            f"{path}: it unpacks to {size / 1e6:,.1f} MB, and the limit for a spreadsheet is "
            f"{MAX_UNPACKED / 1e6:.0f} MB. Save it as CSV, which has no limit."
        )
    import openpyxl  # slow to import

    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # it warns of styles that it drops
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        found = {sheet.title: _rows(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}
    return {title: rows for title, rows in found.items() if rows}


def _rows(sheet: Any) -> Sheet:
    from openpyxl.utils.escape import unescape

    def text(cell: Any) -> str:
        if cell.data_type == "e":
            return _Failed(cell.value)
        return unescape(cell.value) if isinstance(cell.value, str) else as_shown(cell.value, cell.number_format or "")

    sheet.reset_dimensions()  # some programs state a wrong size
    rows = []
    for line, cells in enumerate(sheet.iter_rows(), start=1):
        texts = {position: text(cell) for position, cell in enumerate(cells) if cell.value is not None}
        if any(map(str.strip, texts.values())):
            rows.append((line, texts))
    used = sorted({position for _, texts in rows for position in texts})
    return [(line, [texts.get(position, "") for position in used]) for line, texts in rows]

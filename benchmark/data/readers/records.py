"""Records from the user's files, streamed, with every value as the text that was typed.

The suffix gives the format: .csv, .tsv, .jsonl, .ndjson, .json, or else plain text, any of which may end in .gz; or
.xlsx, .parquet or .arrow. One record holds fewer than `MAX_RECORD` (16 million) characters.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from benchmark.data.readers import conll
from benchmark.data.readers.columns import locate, positions_of
from benchmark.data.readers.delimited import read_delimited
from benchmark.data.readers.json_records import read_json
from benchmark.data.readers.spreadsheet import read_spreadsheet
from benchmark.data.readers.text_files import format_suffix, read_lines
from benchmark.errors import InputError

SEPARATORS = {"csv": ",", "tsv": "\t", "text": "\t"}
COLUMNAR = ("parquet", "arrow")
_FORMATS = {
    **{suffix: suffix for suffix in ("csv", "tsv", *COLUMNAR)},
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("xlsx", "xlsm"), "xlsx"),
}


class Record(NamedTuple):
    line: int  # where it starts, or its row in a file without lines; counted from 1
    values: dict[str, str]


@dataclass(frozen=True)
class Naming:
    """The names that a task gives to the columns of its files."""

    header: tuple[str, ...] = ()
    """Of each column in turn, in a table that has no header."""
    renamed: tuple[tuple[str, str], ...] = ()
    """A new name, and the stored one."""


AS_STORED = Naming()


def file_format(path: Path) -> str:
    """All that a file's name says about how its text is read."""
    return _FORMATS.get(format_suffix(path).removeprefix("."), "text")


def read_records(
    path: Path,
    columns: Sequence[str],
    *,
    optional: Sequence[str] = (),
    encoding: str = "utf-8",
    nested: Collection[str] = (),
    naming: Naming = AS_STORED,
) -> Iterator[Record]:
    """`values` is keyed by the names as asked for. An optional column that the file lacks is left out.

    A `nested` column may hold a list or an object, which comes as JSON of the type `columns.Nested`.
    """
    form, columns = file_format(path), list(dict.fromkeys(columns))
    if naming.renamed:
        rows = _read_renamed(path, columns, optional, encoding, nested, dict(naming.renamed))
    elif naming.header and form in ("json", *COLUMNAR):
        raise InputError(f"{path}: a list of columns is for a table without a header, and this file names its own.")
    elif form == "xlsx":
        rows = read_spreadsheet(path, columns, optional, naming.header)
    elif (
        form in ("text", "tsv") and not naming.header and {*columns} & {*conll.NAMES} and conll.is_conll(path, encoding)
    ):
        rows = conll.read_conll(path, columns, optional, encoding, nested)
    elif form in ("csv", "tsv") or naming.header:
        rows = read_delimited(path, columns, optional, encoding, SEPARATORS[form], naming.header)
    elif form == "json":
        rows = read_json(path, columns, optional, encoding, nested)
    elif form in COLUMNAR:
        from benchmark.data.readers.columnar import read_columnar

        rows = read_columnar(path, form, columns, optional, nested)
    else:
        rows = _read_plain(path, columns, optional, encoding)
    return _at_least_one(rows, str(path))


def read_parallel(paths: Mapping[str, Path], *, encoding: str = "utf-8") -> Iterator[Record]:
    """Line i of each file is one record, keyed like `paths`. Unequal lengths show when the shortest file ends."""
    return _at_least_one(_read_side_by_side(paths, encoding), ", ".join(map(str, paths.values())))


def _at_least_one(rows: Iterator[tuple[int, dict[str, str]]], where: str) -> Iterator[Record]:
    if (first := next(rows, None)) is None:
        raise InputError(f"{where}: empty, with no records to read. Add some, or name another file.")
    yield Record(*first)
    yield from map(Record._make, rows)


def _read_renamed(
    path: Path,
    columns: Sequence[str],
    optional: Sequence[str],
    encoding: str,
    nested: Collection[str],
    renamed: Mapping[str, str],
) -> Iterator[tuple[int, dict[str, str]]]:
    stored = {name: renamed.get(name, name) for name in (*columns, *optional, *nested)}
    needed, further, lists = ([stored[name] for name in names] for names in (columns, optional, nested))
    for line, values in read_records(path, needed, optional=further, encoding=encoding, nested=lists):
        yield line, {name: values[own] for name, own in stored.items() if own in values}


def _read_plain(
    path: Path, columns: Sequence[str], optional: Sequence[str], encoding: str
) -> Iterator[tuple[int, dict[str, str]]]:
    lacking = [column for column in columns if not positions_of(column, ["text"])]
    names = locate(["text"], (), (*columns, *optional), str(path))
    for line, text in read_lines(path, encoding):
        if not text.strip():
            continue
        if lacking:
            raise InputError(
                f'{path}:{line}: no column "{lacking[0]}". A plain text file has the one column "text". '
                "Use that or, if it is a table, end its name in .csv, .tsv or .jsonl."
            )
        yield line, dict.fromkeys(names, text.rstrip("\r\n"))


def _read_side_by_side(paths: Mapping[str, Path], encoding: str) -> Iterator[tuple[int, dict[str, str]]]:
    # Only LF ends a line: translation corpora hold stray CRs, which would shift one language against the other.
    files = [read_lines(path, encoding, newline="\n") for path in paths.values()]
    for line, row in enumerate(zip_longest(*files), start=1):
        values = {name: side[1].rstrip("\r\n") for name, side in zip(paths, row, strict=True) if side}
        if not any(map(str.strip, values.values())):
            continue
        if len(values) < len(paths):
            shorter = next(path for name, path in paths.items() if name not in values)
            longer = next(paths[name] for name, text in values.items() if text.strip())
            raise InputError(
                f"{longer}:{line}: {shorter} ends before this line. "
                "Parallel files need the same number of lines, one for each example."
            )
        for name, side in zip(paths, row, strict=True):
            if line == 1 and "\r" in values[name] and not side[1].endswith("\n"):
                raise InputError(f"{paths[name]}:1: its lines end in CR alone. Save it with LF or CRLF line endings.")
        yield line, values

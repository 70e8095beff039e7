"""The text of a file, plain or gzipped, a little at a time."""

import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from benchmark.errors import InputError

MAX_RECORD = 16_000_000  # characters
MAX_LINES = 1_200_000  # of a record, or of a gap: a spreadsheet may end in 1,048,576 empty rows
SURROGATE = re.compile("[\ud800-\udfff]")
_EMPTY_ROW = re.compile(r"[\s,;|]*+")
_BINARY_SUFFIXES = {
    *(".xlsb", ".xls", ".ods", ".numbers", ".docx", ".doc", ".pdf"),
    *(".parquet", ".pq", ".arrow", ".feather", ".pkl", ".pickle", ".npy", ".npz", ".sqlite", ".db"),
    *(".zip", ".tar", ".tgz", ".gzip", ".bz2", ".xz", ".zst", ".7z"),
}
_USE_TEXT = "Export or unpack it as .csv, .tsv, .jsonl or plain text (.gz is fine), or a table as .xlsx or .parquet."
_NAME_ENCODING = "Save it as UTF-8, or name its encoding, such as cp1252, in the `encoding:` key or init's --encoding."


def format_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_pieces(path: Path, encoding: str, size: int, newline: str | None) -> Iterator[tuple[int, str]]:
    """Numbered lines with their endings. A line of over `size` characters comes in pieces that share its number."""
    if format_suffix(path) in _BINARY_SUFFIXES:
        raise InputError(f"{path}: cannot read {format_suffix(path)} files as text. {_USE_TEXT}")
    opener = gzip.open if path.name.lower().endswith(".gz") else open
    endings = ("\n", "\r") if newline == "" else "\n"
    line = gap_start = 1
    try:
        # Strict decoding fails a whole buffer at once, and so cannot tell the line.
        with opener(path, "rt", encoding=encoding, errors="surrogateescape", newline=newline) as file:
            while piece := file.readline(size):
                if not piece.isascii() and SURROGATE.search(piece):
                    raise UnicodeError
                if line == 1 and "\0" in piece:
                    raise InputError(f"{path}:1: a NUL suggests that this is not {encoding} text. {_NAME_ENCODING}")
                if not _EMPTY_ROW.fullmatch(piece):
                    gap_start = line + 1
                elif line - gap_start >= MAX_LINES:
                    raise InputError(f"{path}:{gap_start}: over {MAX_LINES:,} empty lines start here. Remove them.")
                yield line, piece.removeprefix("\ufeff")
                line += piece.endswith(endings)
    except UnicodeError:
        raise InputError(f"{path}:{line}: this is not {encoding} text. {_NAME_ENCODING}") from None
    except LookupError:
        raise InputError(f'{path}: unknown encoding "{encoding}". {_NAME_ENCODING}') from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(
            f"{path}:{line}: broken gzip data ({error}). Copy the file again, or drop .gz if it is not compressed."
        ) from None
    except OSError as error:
        raise unreadable(path, error) from None


def read_lines(path: Path, encoding: str, newline: str = "") -> Iterator[tuple[int, str]]:
    """Numbered lines with their endings."""
    for line, text in read_pieces(path, encoding, MAX_RECORD + 1, newline):
        if len(text) >= MAX_RECORD:
            raise too_large(path, line)
        yield line, text


def unreadable(path: Path, error: OSError) -> InputError:
    if isinstance(error, FileNotFoundError):
        return InputError(f"{path}: no such file. Check the path.")
    return InputError(f"{path}: cannot be read ({error.strerror}). Name a file that you can read.")


def too_large(path: Path, line: int) -> InputError:
    return InputError(
        f"{path}:{line}: this record reaches the limit of {MAX_RECORD:,} characters or {MAX_LINES:,} lines. "
        "Split it into smaller records, or look for a quote that is never closed."
    )

"""Where a corpus or a split is stored, and the records of its files."""

import glob
import gzip
import hashlib
import json
import math
import os
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchmark.data.readers.hub import HubSplit
from benchmark.data.readers.records import AS_STORED, Naming, Record, file_format, read_parallel, read_records
from benchmark.errors import InputError
from lightning_modules.config.checks import suggestion

_STATE = "state.json"
_MOST_UNPACKED = 2**25


def saved_files(folder: Path, place: str) -> list[Path]:
    """In the order of the rows, and none if it is another kind of folder. `map` leaves its caches here too."""
    if (folder / "dataset_dict.json").is_file():
        splits = ", ".join(str(state.parent) for state in sorted(folder.glob(f"*/{_STATE}")))
        raise InputError(f"{place}: {folder} is a saved DatasetDict. Name the folder of one split: {splits or 'none'}.")
    if not ((folder / _STATE).is_file() and (folder / "dataset_info.json").is_file()):
        return []
    try:
        paths = [folder / each["filename"] for each in json.loads((folder / _STATE).read_bytes())["_data_files"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(f"{place}: {folder / _STATE} is damaged. Save the data set again.") from None
    if not paths:
        raise InputError(f"{place}: {folder}: empty, with no records to read. Add some, or name another folder.")
    return paths


@dataclass(frozen=True)
class Files:
    paths: tuple[Path, ...]
    columns: tuple[str, ...] | None = None
    """For parallel files: the column that each holds."""
    packaged: bool = False
    """The paths are names among the extracted reviews."""
    hub: HubSplit | None = None
    """In place of paths."""
    carved: str | None = None
    """The split to take, from a training file that must give all three."""
    naming: Naming = AS_STORED


def expanded(path: str | os.PathLike[str]) -> Path:
    """`Path.expanduser` raises on a name such as ~draft.csv."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def find_files(pattern: str, folder: Path, place: str, also: Collection[str] = ()) -> list[Path]:
    """The file of that name, the data files of a saved data set, or else the matches as a glob, in order.

    `also` are catalogue names to suggest.
    """
    path = folder / expanded(pattern)
    try:
        if path.is_file():
            return [path]
        if path.is_dir():
            if saved := saved_files(path, place):
                return saved
            suffixes = Counter(file.suffix for file in sorted(path.iterdir()) if file.suffix and file.name[0] != ".")
            example = Path(pattern) / f"*{max(suffixes, key=suffixes.__getitem__, default='.txt')}"
            raise InputError(f'{place}: "{pattern}" is a folder. Name its files, as in "{example}".')
        matches = glob.glob(str(expanded(pattern)), root_dir=folder, recursive=True)  # noqa: PTH207
        if found := sorted(folder / match for match in matches if (folder / match).is_file()):
            return found
        nearest = suggestion(path.name, [*also, *(file.name for file in path.parent.glob("*"))])
    except OSError as error:
        raise InputError(f'{place}: "{pattern}" cannot be read: {error.strerror}.') from None
    fix = nearest if nearest.startswith("Did") else "A relative path starts from the folder of the file that names it."
    others = f" The catalogue has: {', '.join(also)}." if also else ""
    raise InputError(f"{place}: there is no file {path}. {fix}{others}")


def content_hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def most_text_bytes(paths: Sequence[Path], encoding: str) -> float:
    """The files' text has no more bytes in UTF-8. Infinite where only reading much of them would tell."""
    total, room = 0, _MOST_UNPACKED
    try:
        for path in paths:
            if file_format(path) in ("parquet", "xlsx"):
                return math.inf
            if not path.name.lower().endswith(".gz"):
                total += path.stat().st_size
                continue
            with gzip.open(path) as file:
                size = len(file.read(room))
            if not (room := room - size):
                return math.inf
            total += size
    except (OSError, EOFError, zlib.error):  # reading it says what is wrong
        return math.inf
    return total * (1 if encoding.lower().replace("-", "").startswith(("utf8", "ascii")) else 3)


def find_data_dir(flag: str | os.PathLike[str] | None) -> Path | None:
    if flag and not os.path.isdir(expanded(flag)):  # noqa: PTH112 (it never raises)
        raise InputError(f"--data-dir: there is no folder {flag}. Check the path.")
    given = flag or os.environ.get("BENCHMARK_DATA")
    return expanded(given).resolve() if given else None


def records(
    files: Files, columns: Sequence[str], encoding: str, nested: Collection[str] = (), optional: Sequence[str] = ()
) -> Iterator[tuple[Path, Record]]:
    if files.columns is None:
        for path in files.paths:
            found = read_records(
                path, columns, optional=optional, encoding=encoding, nested=nested, naming=files.naming
            )
            yield from ((path, record) for record in found)
    else:
        parallel = read_parallel(dict(zip(files.columns, files.paths, strict=True)), encoding=encoding)
        yield from ((files.paths[0], record) for record in parallel)


def first_records(
    files: Files, columns: Sequence[str], encoding: str, nested: Collection[str] = ()
) -> list[tuple[Path, Record]]:
    """Finds a missing column at once, before any file is read in full."""
    parts = [files] if files.columns else [replace(files, paths=(path,)) for path in files.paths]
    return [next(records(part, columns, encoding, nested)) for part in parts]

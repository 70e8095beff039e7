"""Where a corpus or a split is stored."""

import glob
import hashlib
import os
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from benchmark.data.hub import HubSplit
from benchmark.data.saved_datasets import saved_files
from benchmark.errors import InputError
from lightning_modules.checks import suggestion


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


def find_data_dir(flag: str | os.PathLike[str] | None) -> Path | None:
    if flag and not os.path.isdir(expanded(flag)):  # noqa: PTH112 (it never raises)
        raise InputError(f"--data-dir: there is no folder {flag}. Check the path.")
    given = flag or os.environ.get("BENCHMARK_DATA")
    return expanded(given).resolve() if given else None

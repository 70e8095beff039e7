"""Many token sequences in two flat files, which are read through a memory map."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

_TOKEN, _END = np.dtype("<i4"), np.dtype("<i8")


class TokenWriter:
    def __init__(self, tokens: BinaryIO, ends: BinaryIO) -> None:
        self._tokens, self._ends = tokens, ends
        self.tokens = self.sequences = 0

    def add(self, sequence: Sequence[int] | NDArray[Any]) -> None:
        self.tokens += len(sequence)
        self.sequences += 1
        self._tokens.write(np.asarray(sequence, _TOKEN).tobytes())
        self._ends.write(np.asarray(self.tokens, _END).tobytes())


@contextmanager
def write_tokens(folder: Path, name: str) -> Iterator[TokenWriter]:
    # Plain writes, because a full disk kills a process that writes through a memory map.
    with (folder / f"{name}.tokens").open("wb") as tokens, (folder / f"{name}.ends").open("wb") as ends:
        yield TokenWriter(tokens, ends)


class StoredTokens:
    def __init__(self, folder: Path, name: str) -> None:
        self._file = folder / f"{name}.tokens"
        self.tokens = _mapped(self._file, _TOKEN)
        self.ends = _mapped(folder / f"{name}.ends", _END)

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, index: int) -> NDArray[Any]:
        return self.tokens[self.ends[index - 1] if index else 0 : self.ends[index]]

    def read(self, start: int, stop: int) -> NDArray[Any]:
        """A copy of `tokens[start:stop]`. A pass through the map would leave the whole file in the process's memory."""
        return np.fromfile(self._file, _TOKEN, stop - start, offset=start * _TOKEN.itemsize)

    def lengths(self) -> NDArray[Any]:
        return np.diff(self.ends, prepend=0)


def _mapped(path: Path, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.asarray(np.memmap(path, dtype, "r")) if path.stat().st_size else np.empty(0, dtype)

"""A task's prepared examples, or a fixed sample of them."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark.data.token_store import StoredTokens
from lightning_modules.seeding import Stream, generator


class Sample:
    """The same rows for every arm and seed. They are random, because files are often sorted by label."""

    def __init__(self, folder: Path, side: str, limit: int | None) -> None:
        self._stored = StoredTokens(folder, side)
        self.rows = np.sort(generator(0, Stream.ORDER).permutation(len(self._stored))[:limit])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> NDArray[Any]:
        return self._stored[self.rows[index]]

    def lengths(self) -> NDArray[Any]:
        """With the end token."""
        return self._stored.lengths()[self.rows] + 1

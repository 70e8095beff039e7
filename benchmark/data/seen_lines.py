"""A set of lines that lives on disk, so that memory does not grow with a corpus."""

import errno
import hashlib
import os
import sqlite3
import tempfile
from pathlib import Path
from typing import Self

_CACHE_KIB = 8192


class SeenLines:
    def __init__(self, folder: Path | None) -> None:
        # The file loses its name at once, so that nothing is left behind, however the process ends.
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".sqlite") as file:
            # No locks, which some network file systems lack. The thread that drops a generator also closes this.
            address = f"{Path(file.name).absolute().as_uri()}?nolock=1"
            self._database = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)
            for setting in ("journal_mode = OFF", "synchronous = OFF", f"cache_size = -{_CACHE_KIB}"):
                self._database.execute(f"PRAGMA {setting}")
            self._database.execute("BEGIN")
            self._database.execute("CREATE TABLE seen (hash BLOB PRIMARY KEY) WITHOUT ROWID")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def add(self, line: str) -> bool:
        """True if the line is new."""
        digest = hashlib.blake2b(line.encode(errors="surrogatepass"), digest_size=16).digest()
        try:
            return self._database.execute("INSERT OR IGNORE INTO seen VALUES (?)", (digest,)).rowcount == 1
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname in ("SQLITE_FULL", "SQLITE_IOERR_WRITE"):  # the second is how a quota shows
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error
            raise

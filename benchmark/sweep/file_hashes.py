"""Hashes of data files, remembered so that a large corpus is read once."""

import time
from pathlib import Path

from benchmark.atomic import read_json, write_json
from benchmark.data.files import content_hash
from benchmark.workspace import Workspace

# A file that is written again within its file system's tick keeps its times.
_SETTLING_SECONDS = 2


class FileHashes:
    def __init__(self, workspace: Workspace) -> None:
        self._file = workspace.root / "hashes.json"
        self._stored: dict[str, list[str]] = read_json(self._file) or {}
        self._new: dict[str, list[str]] = {}

    def __call__(self, path: Path) -> str:
        status = path.stat()
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
        known_stamp, found = self._new.get(str(path)) or self._stored.get(str(path), ["", ""])
        if stamp != known_stamp:
            is_settled = time.time() - status.st_ctime > _SETTLING_SECONDS
            found = content_hash(path)
            if is_settled:
                self._new[str(path)] = [stamp, found]
        return found

    def save(self) -> None:
        if self._new:
            write_json(self._file, (read_json(self._file) or {}) | self._new)

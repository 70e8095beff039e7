"""The folder that holds all that was computed. Nothing that is needed again names its place, so it can be moved."""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from benchmark.atomic import UNFINISHED, read_json, replacing, write_json
from benchmark.errors import InputError, is_disk_full

FORMAT = 1

RESULT = "result.json"
RECIPE = "recipe.json"
WEIGHTS = "weights.pt"
PREDICTIONS = "predictions.jsonl"
DETAILS = "details.json"
JACKKNIFE = "jackknife.json"
PROGRESS = "progress.jsonl"
CHECKPOINT = "checkpoint.pt"
CANDIDATE = "candidate-{}.pt"
HEARTBEAT = "heartbeat.json"
MICRO_BATCH = "micro_batch.json"
CLEANED = "cleaned"


def write_heartbeat(folder: Path, step: int, steps: int) -> None:
    """A reader sees this one or the last. It is too frequent to wait for the disk."""
    with replacing(folder / HEARTBEAT, durable=False) as file:
        file.write(json.dumps({"step": step, "steps": steps}).encode())


class Failure(NamedTuple):
    kind: str
    """`input`, `disk` or `error`."""
    cause: str

    @property
    def stops_the_sweep(self) -> bool:
        """Bad input and a full disk are no verdict on the run that met them, which stays pending."""
        return self.kind != "error"


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._results: dict[str, dict[str, Any]] = {}

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "Workspace":
        """Creates nothing."""
        root = Path(path).expanduser().resolve()
        if root.exists() and not root.is_dir():
            raise InputError(f"--workspace: {root} is a file. Name a folder.")
        try:
            stored = read_json(root / "workspace.json")
            found = FORMAT if stored is None else stored["format"]
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(
                f"{root / 'workspace.json'} is unreadable or not ours. Name another --workspace."
            ) from None
        if found != FORMAT:
            raise InputError(f"{root} has format {found}, and this version reads {FORMAT}. Upgrade ablation-bench.")
        return cls(root)

    @property
    def exists(self) -> bool:
        return (self.root / "workspace.json").exists()

    @contextmanager
    def owned(self) -> Iterator[None]:
        """Creates the workspace, and keeps other drivers out. The system frees the lock when its holder dies."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.root / "driver.lock", blocking=False)
        try:
            for folder in ("steps", "partial", "logs"):
                (self.root / folder).mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            holder = read_json(self.root / "driver.json") or {}
            who = f" (process {holder['pid']} on {holder['host']})" if holder else ""
            raise InputError(
                f"another driver is using the workspace {self.root}{who}. Wait for it, stop it, or name another "
                "--workspace. show, report and ui work meanwhile."
            ) from None
        except OSError as error:
            if is_disk_full(error):
                raise
            raise InputError(f"--workspace: cannot write to {self.root}: {error.strerror}. Name another.") from None
        try:
            if not self.exists:
                write_json(self.root / "workspace.json", {"format": FORMAT, "id": uuid4().hex})
            with suppress(OSError):  # clean must work on a full disk
                write_json(self.root / "driver.json", {"pid": os.getpid(), "host": socket.gethostname()})
            yield
        finally:
            lock.release()

    def step(self, step_id: str) -> Path:
        return self.root / "steps" / step_id

    def partial(self, step_id: str) -> Path:
        return self.root / "partial" / step_id

    def log(self, name: str) -> Path:
        return self.root / "logs" / f"{name}.log"

    def is_done(self, step_id: str) -> bool:
        return step_id in self._results or os.access(f"{self.root}/steps/{step_id}/{RESULT}", os.F_OK)

    def has_files(self, step_id: str) -> bool:
        """Done, and `clean` has not removed what later steps read."""
        return self.is_done(step_id) and not (self.step(step_id) / CLEANED).exists()

    def result(self, step_id: str) -> dict[str, Any] | None:
        if step_id not in self._results and self.is_done(step_id):
            self._results[step_id] = read_json(self.step(step_id) / RESULT)
        return self._results.get(step_id)

    def complete(self, step_id: str, result: dict[str, Any], recipe: dict[str, Any]) -> None:
        """One rename makes the step done."""
        partial, final = self.partial(step_id), self.step(step_id)
        for name, content in {RECIPE: recipe, RESULT: result}.items():
            (partial / name).write_text(json.dumps(content, indent=1) + "\n")
        patterns = (CHECKPOINT, HEARTBEAT, MICRO_BATCH, CANDIDATE.format("*"), f"*{UNFINISHED}")
        scraps = {path.name for pattern in patterns for path in partial.glob(pattern)}
        outputs = [path for path in partial.iterdir() if path.name not in scraps]
        for path in outputs:
            with path.open("rb") as file:
                os.fsync(file.fileno())
        if final.exists():  # made again after `clean`
            for path in outputs:
                path.replace(final / path.name)
            (final / CLEANED).unlink(missing_ok=True)
        else:
            partial.rename(final)
        for name in scraps:
            (final / name).unlink(missing_ok=True)
            (partial / name).unlink(missing_ok=True)
        with suppress(OSError):
            partial.rmdir()

    def progress(self, step_id: str) -> tuple[int, int] | None:
        """The optimizer steps or predictions that an unfinished step has made, and those that it will make."""
        with suppress(ValueError):  # a power cut can leave it empty
            if beat := read_json(self.partial(step_id) / HEARTBEAT):
                return beat["step"], beat["steps"]
        return None

    def curve(self, step_id: str) -> list[dict[str, Any]]:
        """Of a finished training step: the `step`, `loss`, `lr` and `seconds` at each point."""
        with suppress(FileNotFoundError):
            return [json.loads(line) for line in (self.step(step_id) / PROGRESS).read_bytes().splitlines()]
        return []

    def failure(self, step_id: str) -> Failure | None:
        found = read_json(self._failure_file(step_id))
        return Failure(**found) if found else None

    def record_failure(self, step_id: str, failure: Failure) -> None:
        write_json(self._failure_file(step_id), failure._asdict())

    def forget_failure(self, step_id: str) -> None:
        self._failure_file(step_id).unlink(missing_ok=True)

    def _failure_file(self, step_id: str) -> Path:
        return self.root / "failures" / f"{step_id}.json"

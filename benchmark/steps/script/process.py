"""Runs a script's command to its end, and leaves none of its processes behind."""

import json
import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmark.errors import Interrupted, StepError
from benchmark.processes import is_stop_requested
from benchmark.steps.script import watchdog

GRACE_SECONDS = 30
"""For a script to save in, after SIGTERM."""
_TIMEOUT_GRACE_SECONDS = 3
_POLL_SECONDS = 0.1
_KEPT_BYTES = 2**20
_COMMAND = "BENCHMARK_COMMAND"
# torchrun would read some arguments as its own, and replace what follows a "$" in others.
_RANK = f"import json, os; words = json.loads(os.environ.pop('{_COMMAND}')); os.execvp(words[0], words)"


class Exit(NamedTuple):
    code: int
    output: bytes
    """The end of its standard output."""


def run_command(
    arguments: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    timeout: float | None,
    torchrun: Sequence[str] = (),
) -> Exit:
    """All that it prints goes to this process's standard error. Raises Interrupted if the worker is told to stop."""
    out = environment[watchdog.OUT]
    if torchrun:
        environment = {**environment, _COMMAND: json.dumps(arguments)}
        python = [sys.executable, "-P"]
        arguments = [*python, "-m", "torch.distributed.run", *torchrun, "--no-python", *python, "-c", _RANK]
    with _guarded(out):
        try:
            process = subprocess.Popen(
                arguments,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise StepError(f"{arguments[0]} cannot be started: {error.strerror}.") from None
        with process:
            has_ended_well = False
            try:
                found = _follow(process, timeout)
                has_ended_well = not found.code
                return found
            finally:
                _signal(process, signal.SIGKILL)
                if not has_ended_well:  # looking through all processes is too slow to do after every run
                    watchdog.kill_run(out)


def _follow(process: subprocess.Popen[bytes], timeout: float | None) -> Exit:
    assert process.stdout and process.stderr
    stdout, stderr, output, began = process.stdout.fileno(), process.stderr.fileno(), b"", time.monotonic()
    deadline, is_late = None, False
    with selectors.DefaultSelector() as pipes:
        for pipe in (stdout, stderr):
            pipes.register(pipe, selectors.EVENT_READ)
        while deadline is None or time.monotonic() < deadline:
            has_ended = process.poll() is not None
            if has_ended:  # or a child of its own could go on printing
                _signal(process, signal.SIGKILL)
            if not pipes.get_map():
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
                has_ended = process.returncode is not None
            elif ready := [key.fd for key, _ in pipes.select(0 if has_ended else _POLL_SECONDS)]:
                has_ended = False
                # Standard error goes last, since the log's last line is given as the cause of a failure.
                for pipe in sorted(ready, key=lambda each: each == stderr):
                    if chunk := os.read(pipe, 2**16):
                        sys.stderr.buffer.write(chunk)
                        sys.stderr.buffer.flush()
                    else:
                        pipes.unregister(pipe)
                    if pipe == stdout:
                        output = (output + chunk)[-_KEPT_BYTES:]
            if has_ended:
                break
            if deadline is None:
                is_late = timeout is not None and time.monotonic() - began > timeout
                if is_late or is_stop_requested():
                    deadline = time.monotonic() + (_TIMEOUT_GRACE_SECONDS if is_late else GRACE_SECONDS)
                    _signal(process, signal.SIGTERM)
    if is_late:
        raise StepError(f"it took more than its script.timeout of {timeout:g} s.")
    if is_stop_requested():  # whatever its exit code, since Lightning ends with 0 on a signal
        raise Interrupted
    return Exit(process.wait(), output)


def _signal(process: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)


@contextmanager
def _guarded(out: str) -> Iterator[None]:
    if _watchdog().poll() is not None:
        _watchdog.cache_clear()
    _tell_watchdog(out)
    try:
        yield
    finally:
        _tell_watchdog("")


def _tell_watchdog(out: str) -> None:
    pipe = _watchdog().stdin
    assert pipe
    with suppress(BrokenPipeError):
        pipe.write(os.fsencode(out).hex().encode() + b"\n")


@cache
def _watchdog() -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", watchdog.__file__]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)

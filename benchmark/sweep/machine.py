"""What this machine offers, found without importing torch."""

import math
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from itertools import takewhile
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Machine:
    cores: int
    memory: int
    gpus: tuple[str, ...] = ()
    """As CUDA_VISIBLE_DEVICES names them."""
    gpu_memory: int = 0
    """Of the smallest."""
    has_bf16: bool = False

    @classmethod
    def detect(cls) -> "Machine":
        memberships = Path("/proc/self/cgroup")
        cores, memory = container_limits(_CGROUPS, memberships.read_text() if memberships.exists() else "")
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        torch_has_cuda = not metadata.version("torch").endswith("+cpu")
        gpus = visible_gpus(_list_gpus(), os.environ.get("CUDA_VISIBLE_DEVICES")) if torch_has_cuda else ((), 0, False)
        return cls(max(1, int(min(allowed, cores))), int(min(psutil.virtual_memory().total, memory)), *gpus)


def container_limits(root: Path, memberships: str) -> tuple[float, float]:
    """The cores and bytes that control groups, of either version, leave to this process."""
    cores = memory = math.inf
    for folder in _control_groups(root, memberships):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # absent, or "max"
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                cores = min(cores, quota / period) if quota > 0 else cores
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                memory = min(memory, int((folder / name).read_text()))
    return cores, memory


def visible_gpus(listing: str, wanted: str | None) -> tuple[tuple[str, ...], int, bool]:
    """From nvidia-smi's lines of index, uuid, MiB and compute capability, and CUDA_VISIBLE_DEVICES."""
    cards = [[cell.strip() for cell in line.split(",")] for line in listing.splitlines() if line.count(",") == 3]

    def matching(name: str) -> list[list[str]]:
        # A MIG slice does not say which card it is part of.
        return [
            card for card in cards if name == card[0] or name.startswith("MIG-") or (name and card[1].startswith(name))
        ]

    # CUDA ignores an entry that names no card, and all after it.
    names = (
        [card[1] for card in cards] if wanted is None else list(takewhile(matching, map(str.strip, wanted.split(","))))
    )
    if not (seen := [card for name in names for card in matching(name)]):
        return (), 0, False
    memory = min(int(card[2]) * 2**20 if card[2].isdigit() else psutil.virtual_memory().total for card in seen)
    return tuple(names), memory, all(card[3][:1].isdigit() and float(card[3]) >= 8 for card in seen)


def _control_groups(root: Path, memberships: str) -> Iterator[Path]:
    for line in memberships.splitlines():
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        yield from (root / controllers / group for group in (own, *own.parents))


def _list_gpus() -> str:
    if not shutil.which("nvidia-smi"):
        return ""
    command = ["nvidia-smi", "--query-gpu=index,uuid,memory.total,compute_cap", "--format=csv,noheader,nounits"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout

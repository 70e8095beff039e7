"""How much of the machine a step gets."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from benchmark.errors import InputError
from benchmark.experiment.footprint import USABLE_SHARE, Footprint
from benchmark.experiment.step import Step
from benchmark.sweep.machine import Machine
from lightning_modules.checks import suggestion

LAUNCHERS = ("local", "slurm")
MOST_RUNS_ON_A_GPU = 4
WORKER_BYTES = 800 * 2**20  # the libraries alone
# Threads follow the model's size and never the load, because their number changes rounding and dropout masks.
_THREADS_BY_PARAMETERS = ((100e6, 16), (30e6, 8), (5e6, 4), (0, 1))


@dataclass(frozen=True)
class Launch:
    """The options that say where steps run. They are in no id."""

    launcher: str = "local"
    workers: int | None = None
    devices: int | None = None
    is_private: bool = False
    """Their logs may hold no text of the data."""

    def __post_init__(self) -> None:
        if self.launcher not in LAUNCHERS:
            raise InputError(f'--launcher: unknown launcher "{self.launcher}". {suggestion(self.launcher, LAUNCHERS)}')
        for flag, count in {"workers": self.workers, "devices": self.devices}.items():
            if count is not None and count < 1:
                raise InputError(f"--{flag} is {count}, but must be at least 1.")


class Placement(NamedTuple):
    devices: int = 1
    threads: int = 1
    """For each device."""
    gpu_share: float = 0.0
    """Of each of its GPUs; 0 on the CPU."""
    memory: int = WORKER_BYTES

    def __str__(self) -> str:
        if self.gpu_share:
            return (
                f"{self.devices} GPUs" if self.devices > 1 else f"1 GPU, {round(1 / self.gpu_share)} at a time on each"
            )
        return (
            f"{self.devices} processes of " * (self.devices > 1) + f"{self.threads} thread" + "s" * (self.threads > 1)
        )


def place(step: Step, machine: Machine, launch: Launch) -> Placement:
    """Raises InputError for a step that cannot run here."""
    if (needs := step.recipe.needs) is None:
        return Placement()
    footprint, asked = needs.footprint, launch.devices or needs.devices
    room = machine.gpu_memory if machine.gpus else machine.memory / (asked or 1)
    if footprint.model_bytes > room:
        raise InputError(
            f"{step.recipe.label}: {footprint.parameters:,} parameters need {footprint.model_bytes / 2**30:,.1f} GB to "
            f"{step.kind}, and {'a GPU' if machine.gpus else 'a process'} here has {room / 2**30:,.1f} GB. "
            "Lower model.d_model, model.d_ff, model.layers or tokenizer.vocab_size, or fine-tune with LoRA."
        )
    if not machine.gpus:
        devices = asked or 1
        threads = min(threads_for(footprint), max(1, machine.cores // devices))
        held = WORKER_BYTES + min(footprint.total_bytes, footprint.model_bytes + 2 * 2**30)
        return Placement(devices, threads, memory=devices * held)
    if asked and asked > len(machine.gpus):
        raise InputError(
            f"{step.recipe.label}: {asked} devices were asked for, and the number of visible GPUs is "
            f"{len(machine.gpus)}. Lower --devices, or check CUDA_VISIBLE_DEVICES."
        )
    needed = math.ceil(footprint.batch_size / footprint.examples_that_fit(machine.gpu_memory))
    devices = asked or (min(needed, len(machine.gpus)) if step.kind == "train" else 1)
    side_by_side = int(USABLE_SHARE * machine.gpu_memory // (footprint.total_bytes + WORKER_BYTES))
    share = 1 / max(1, min(side_by_side, MOST_RUNS_ON_A_GPU)) if devices == 1 else 1.0
    return Placement(devices, gpu_share=share, memory=devices * (3 * WORKER_BYTES + footprint.model_bytes))


def threads_for(footprint: Footprint) -> int:
    return next(threads for size, threads in _THREADS_BY_PARAMETERS if footprint.parameters >= size)

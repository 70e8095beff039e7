"""The processes that work on one job together. A process that torchrun did not start is a group of one."""

import os
from datetime import timedelta
from functools import cache
from typing import Any

RANK = int(os.environ.get("RANK", "0"))
LOCAL_RANK = int(os.environ.get("LOCAL_RANK", "0"))
WORLD_SIZE = int(os.environ.get("WORLD_SIZE", "1"))
LOCAL_WORLD_SIZE = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
# What to clear from a new worker's environment, in case the driver itself runs under torchrun or a scheduler.
VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")


def join(on_gpu: bool) -> None:
    if WORLD_SIZE > 1:
        import torch
        import torch.distributed as distributed

        if on_gpu:
            torch.cuda.set_device(LOCAL_RANK)
        distributed.init_process_group("nccl" if on_gpu else "gloo")
        _control_group()


def from_first(value: Any) -> Any:
    """Rank 0's value, on every rank."""
    if WORLD_SIZE == 1:
        return value
    import torch.distributed as distributed

    box = [value]
    distributed.broadcast_object_list(box, src=0, group=_control_group())
    return box[0]


def gathered(value: Any) -> list[Any]:
    """Every rank's value, on every rank."""
    if WORLD_SIZE == 1:
        return [value]
    import torch.distributed as distributed

    values: list[Any] = [None] * WORLD_SIZE
    distributed.all_gather_object(values, value, group=_control_group())
    return values


def summed(*numbers: float) -> list[float]:
    if WORLD_SIZE == 1:
        return list(numbers)
    import torch
    import torch.distributed as distributed

    total = torch.tensor(numbers, dtype=torch.float64)
    distributed.all_reduce(total, group=_control_group())
    return total.tolist()


@cache
def _control_group() -> Any:
    """On the CPU, so that it never makes a GPU wait; and patient, since idle ranks wait here for the next job."""
    import torch.distributed as distributed

    return distributed.new_group(backend="gloo", timeout=timedelta(days=30))

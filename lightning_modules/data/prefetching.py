"""Batches that are ready before a GPU asks for them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor

Item = TypeVar("Item")


def prefetched(endless: Iterator[Item], device: torch.device) -> Iterator[Item]:
    """A thread makes the next item while this one is in use. From pinned memory, its copy makes no one wait."""

    def make() -> Item:
        if device.type != "cuda":
            return next(endless)
        with torch.cuda.device(device):
            return apply_to_collection(next(endless), Tensor, Tensor.pin_memory)

    with ThreadPoolExecutor(1) as thread:
        upcoming = thread.submit(make)
        while True:
            ready, upcoming = upcoming.result(), thread.submit(make)
            yield ready

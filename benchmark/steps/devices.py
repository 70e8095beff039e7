"""The device that a job computes on, and the fixed order of sums that gives a resumed run the same bits."""

from collections.abc import Iterator
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor
from torch.autograd.graph import Node

from benchmark.errors import StepError
from benchmark.steps import ranks
from benchmark.steps.step import Job
from lightning_modules.architectures.recurrent.models import ContextLSTM
from lightning_modules.architectures.transformer import TransformerBase


def fix_order_of_sums() -> None:
    """For the rest of the process, and leniently.

    torch gives cuBLAS a workspace for each stream, so CUBLAS_WORKSPACE_CONFIG would only slow each product.
    """
    # Filling each new tensor with NaN only serves code that reads what it never wrote.
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    _set_mode(strict=False)


class ExactGradients(Callback):
    """Strict while our own models compute. Others may use any operation, so only their attention is held to it."""

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        _set_mode(strict=_is_ours(pl_module))

    def on_before_backward(self, trainer: Trainer, pl_module: LightningModule, loss: Tensor) -> None:
        if _is_ours(pl_module):
            return
        for node in _graph(loss):
            if node.name().startswith("ScaledDotProduct"):
                node.register_prehook(lambda *_: _set_mode(strict=True))
                node.register_hook(lambda *_: _set_mode(strict=False))

    def on_after_backward(self, trainer: Trainer, pl_module: LightningModule) -> None:
        _set_mode(strict=False)  # the optimizer may be a plugin

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        _set_mode(strict=False)


def _set_mode(strict: bool) -> None:
    torch.use_deterministic_algorithms(True, warn_only=not strict)


def _is_ours(module: LightningModule) -> bool:
    return isinstance(module.model, TransformerBase | ContextLSTM)


def _graph(loss: Tensor) -> Iterator[Node]:
    waiting, seen = [loss.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting.extend(earlier for earlier, _ in node.next_functions)
            yield node


# What a process takes on a card outside torch's allocator.
_CONTEXT_BYTES = 2**29


def prepare_process(threads: int) -> None:
    torch.set_num_threads(threads)
    # Numbers below 1e-38 slow a CPU down many times over.
    torch.set_flush_denormal(True)


def claim_device(job: Job) -> torch.device:
    prepare_process(job.threads)
    if not job.on_gpu:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise StepError(
            "torch cannot use this machine's GPU. Install a CUDA build of torch that suits the driver, "
            'or run on the CPU with CUDA_VISIBLE_DEVICES="".'
        )
    fix_order_of_sums()
    torch.cuda.set_device(ranks.LOCAL_RANK)
    # Otherwise one run's cache of freed blocks would starve the others on its card.
    total = torch.cuda.get_device_properties(ranks.LOCAL_RANK).total_memory
    share = max(job.gpu_memory - _CONTEXT_BYTES, job.gpu_memory / 2) / total
    torch.cuda.set_per_process_memory_fraction(min(share, 1.0) or 1.0)
    return torch.device("cuda", ranks.LOCAL_RANK)


def usable_gpu_memory(job: Job) -> int | None:
    """None on a CPU."""
    if not job.on_gpu:
        return None
    free = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved()
    return min(free, job.gpu_memory or free)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        sign in str(error) for sign in ("can't allocate memory", "out of memory", "ALLOC_FAILED", "bad_alloc")
    )

"""Run with `pytest tests/gpu`.

GPU_TESTS_DEVICE=cpu rehearses the first case of each test on the CPU, which proves nothing about a GPU.
"""

import os
from pathlib import Path

import numpy as np
import pytest
import torch

from lightning_modules import Pair
from lightning_modules.config.model import ARCHITECTURES
from lightning_modules.transformer import compiling

DEVICE = os.environ.get("GPU_TESTS_DEVICE") or "cuda"


def pytest_collection_modifyitems(config, items):
    if DEVICE != "cpu":
        return
    first = {}
    ours = [item for item in items if item.path.parent == Path(__file__).parent]
    dropped = [item for item in ours if first.setdefault(item.function, item) is not item or "slow" in item.keywords]
    config.hook.pytest_deselected(items=dropped)
    items[:] = [item for item in items if item not in dropped]


@pytest.fixture(autouse=True)
def device(monkeypatch):
    device = torch.device(DEVICE)
    if device.type == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device; GPU_TESTS_DEVICE=cpu rehearses these tests on the CPU")
    if device.type == "cpu":  # building kernels for it takes minutes
        monkeypatch.setattr(compiling, "BACKEND", "aot_eager")
    yield device
    torch.use_deterministic_algorithms(False)  # training leaves its setting behind
    compiling.compiled.cache_clear()


@pytest.fixture(autouse=True)
def needs(request, device):
    """Skips the cases that an old card, or a machine with no compiler, would not run either."""
    if device.type != "cuda":
        return
    if "bf16" in request.node.name and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this card has no bf16")
    if "compiled" in request.node.name and not compiling.can_compile(device):
        pytest.skip("torch.compile does not work on this machine")


@pytest.fixture(params=[name for name, family in ARCHITECTURES.items() if family.generates and not family.is_recurrent])
def architecture(request):
    return request.param


@pytest.fixture
def pairs():
    """Unequal enough that packing shares rows. No row's length is a multiple of 8, which fused kernels prefer."""
    rng = np.random.default_rng(0)
    lengths = [(132, 36), (3, 2), (17, 5), (0, 4), (5, 0), (1, 1), (61, 13), (2, 9)]
    return [Pair(rng.integers(3, 64, inputs), rng.integers(3, 64, targets)) for inputs, targets in lengths]

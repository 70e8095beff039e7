"""Run with `pytest tests/gpu`. GPU_TESTS_DEVICE=cpu rehearses the same tests, which proves nothing about a GPU."""

import os

import numpy as np
import pytest
import torch

from lightning_modules import Pair
from lightning_modules.architectures.config import ARCHITECTURES

# cuBLAS reads this when it starts, and is not deterministic without it.
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")


@pytest.fixture(autouse=True)
def device():
    device = torch.device(os.environ.get("GPU_TESTS_DEVICE", "cuda"))
    if device.type == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device; GPU_TESTS_DEVICE=cpu rehearses these tests on the CPU")
    yield device
    torch.use_deterministic_algorithms(False)  # a Trainer leaves its setting behind


@pytest.fixture(params=[name for name, family in ARCHITECTURES.items() if family.generates and not family.is_recurrent])
def architecture(request):
    return request.param


@pytest.fixture
def pairs():
    """Unequal enough that packing shares rows. No row's length is a multiple of 8, which fused kernels prefer."""
    rng = np.random.default_rng(0)
    lengths = [(132, 36), (3, 2), (17, 5), (0, 4), (5, 0), (1, 1), (61, 13), (2, 9)]
    return [Pair(rng.integers(3, 64, inputs), rng.integers(3, 64, targets)) for inputs, targets in lengths]

import os

import pytest

# Test processes side by side already fill the cores. More threads would spin against each other, many times slower.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture
def bench(tmp_path, monkeypatch):
    import torch

    from tests.bench import Bench

    monkeypatch.delenv("BENCHMARK_DATA", raising=False)
    threads = torch.get_num_threads()
    yield Bench(tmp_path)
    torch.set_num_threads(threads)
    torch.set_flush_denormal(False)

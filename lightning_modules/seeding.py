"""Independent random streams from one seed. No stream has state that outlives a step, so resuming is exact."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    WEIGHTS = 1
    ORDER = 2
    NOISE = 3
    DROPOUT = 4
    HELD_OUT = 5


def generator(seed: int, stream: Stream, *position: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *position)))


def torch_seed(seed: int, stream: Stream, *position: int) -> int:
    return int(generator(seed, stream, *position).integers(2**63))

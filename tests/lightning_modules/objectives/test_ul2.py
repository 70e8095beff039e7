from collections import Counter

import numpy as np
import pytest

from lightning_modules import Vocabulary
from lightning_modules.objectives import UL2

R, X, S = 32_000, 32_001, 32_002
VOCABULARY = Vocabulary(32_000 + 131, sentinels=131)


@pytest.fixture(scope="module")
def drawn():
    rng, text = np.random.default_rng(0), np.arange(10, 10 + UL2().raw_length(513))
    return [UL2()(text, rng, VOCABULARY) for _ in range(2000)]


def test_the_seven_denoisers_have_their_modes_sizes_and_shares(drawn):
    # Beside the mode token there is room for 512, where T5's rules give these numbers of noise tokens and spans.
    expected = {
        (R, 85, 28): 0.2,  # 15%, span 3
        (R, 88, 11): 0.2,  # 15%, span 8
        (X, 383, 128): 0.1,  # 50%, span 3
        (X, 454, 57): 0.1,  # 50%, span 8
        (X, 90, 1): 0.1,  # 15%, span 64
        (X, 503, 8): 0.1,  # 50%, span 64
        (S, 170, 1): 0.2,  # the last quarter of 680
    }
    seen = Counter((inputs[0], (targets < R).sum(), (targets >= R).sum()) for inputs, targets in drawn)
    assert {kind: count / len(drawn) for kind, count in seen.items()} == pytest.approx(expected, abs=0.025)


def test_no_span_takes_a_mode_token(drawn):
    assert UL2().sentinels_needed(513) == VOCABULARY.sentinels
    assert not any(np.isin([R, X, S], np.concatenate(pair)[1:]).any() for pair in drawn)


def test_the_sequential_mode_continues_its_inputs(drawn):
    assert {targets[1] - inputs[-2] for inputs, targets in drawn if inputs[0] == S} == {1}


def test_denoisers_that_read_less_than_the_window_read_both_of_its_ends(drawn):
    assert np.mean([inputs[1] == 10 for inputs, _ in drawn]) == pytest.approx(0.5, abs=0.04)

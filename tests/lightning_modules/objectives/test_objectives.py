from collections import Counter

import numpy as np
import pytest

from lightning_modules import Vocabulary
from lightning_modules.objectives import LM, OBJECTIVES, BertStyle, Deshuffling, DropTokens, MassStyle, PrefixLM

T5 = Vocabulary(32_100)
MASK = 32_099
TEXT = np.arange(10, 30_010)
TEXT.flags.writeable = False  # as a memory-mapped corpus is


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_the_generator_alone_decides_the_noise(name):
    def drawn(seed):
        rng = np.random.default_rng(seed)
        return [side.tolist() for _ in range(5) for side in OBJECTIVES[name]()(TEXT[:200], rng, T5)]

    assert drawn(0) == drawn(0)
    assert (drawn(0) == drawn(1)) == (name == "lm")


@pytest.mark.parametrize("name", OBJECTIVES)
def test_inputs_fit_and_hold_only_real_ids(name, rng):
    objective = OBJECTIVES[name]()
    for input_length in range({"ul2": 4, "fill_in_the_middle": 6}.get(name, 3), 100):
        pair = objective(TEXT[: objective.raw_length(input_length)], rng, T5)
        assert len(pair.inputs) + 1 <= input_length
        assert pair.inputs.dtype == pair.targets.dtype == np.int64
        targets = pair.targets[pair.targets != 0] if name == "masked_lm" else pair.targets  # 0 bears no loss there
        assert all(3 <= token < T5.size for token in (*pair.inputs, *targets))


@pytest.mark.parametrize("rate", [0.15, 0.5])
def test_dropped_tokens_are_the_target_in_order(rate, rng):
    inputs, targets = DropTokens(rate)(TEXT, rng, T5)
    assert np.array_equal(np.setdiff1d(TEXT, inputs), targets)
    assert np.array_equal(np.setdiff1d(TEXT, targets), inputs)
    assert len(targets) / len(TEXT) == pytest.approx(rate, abs=0.01)


@pytest.mark.parametrize("rate", [0.15, 0.5])
def test_mass_gives_each_chosen_token_its_own_mask(rate, rng):
    inputs, targets = MassStyle(rate)(TEXT, rng, T5)
    assert np.array_equal(targets, TEXT)
    assert set(inputs[inputs != TEXT]) == {MASK}
    assert (inputs == MASK).mean() == pytest.approx(rate, abs=0.01)


def test_bert_masks_nine_in_ten_and_swaps_the_rest(rng):
    inputs, targets = BertStyle()(TEXT, rng, T5)
    changed = inputs[inputs != TEXT]
    assert np.array_equal(targets, TEXT)
    assert len(changed) / len(TEXT) == pytest.approx(0.15, abs=0.006)
    assert (changed == MASK).mean() == pytest.approx(0.9, abs=0.015)


def test_bert_never_swaps_in_padding_end_or_unknown(rng):
    inputs, _ = BertStyle()(np.full(5000, 4), rng, Vocabulary(8, sentinels=1))
    assert set(inputs) == {3, 4, 5, 6, 7}


def test_deshuffling_draws_every_order_equally_often(rng):
    pairs = [Deshuffling()(TEXT[:3], rng, T5) for _ in range(1200)]
    orders = Counter(tuple(pair.inputs) for pair in pairs)
    assert {tuple(pair.targets) for pair in pairs} == {tuple(sorted(order)) for order in orders} == {(10, 11, 12)}
    assert list(orders.values()) == pytest.approx([200] * 6, abs=45)


def test_prefix_lm_cuts_uniformly_and_leaves_neither_side_empty(rng):
    pairs = [PrefixLM()(TEXT[:5], rng, T5) for _ in range(800)]
    assert all(np.array_equal(np.concatenate(pair), TEXT[:5]) for pair in pairs)
    assert dict(Counter(len(pair.inputs) for pair in pairs)) == pytest.approx({1: 200, 2: 200, 3: 200, 4: 200}, abs=45)


def test_lm_predicts_the_whole_text(rng):
    assert [side.tolist() for side in LM()(TEXT[:3], rng, T5)] == [[], [10, 11, 12]]

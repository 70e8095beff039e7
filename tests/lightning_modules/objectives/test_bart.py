from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from scipy.stats import poisson

from lightning_modules import Vocabulary
from lightning_modules.objectives import Bart

MASK = 99_999


@pytest.mark.parametrize(("objective", "rate", "mean"), [(Bart(), 0.3, 3), (Bart(0.15, 2), 0.15, 2)])
def test_spans_of_poisson_length_hide_the_rate_behind_one_mask_each(objective, rate, mean):
    text = np.arange(10, 90_010)
    inputs, targets = objective(text, np.random.default_rng(0), Vocabulary(MASK + 1))
    assert np.array_equal(targets, text)
    assert (inputs != MASK).sum() == round(len(text) * (1 - rate))

    fenced = np.concatenate([[text[0] - 1], inputs, [text[-1] + 1]])
    masks = np.flatnonzero(fenced == MASK)
    lengths = fenced[masks + 1] - fenced[masks - 1] - 1
    assert lengths.sum() == round(len(text) * rate)  # so nothing is missing where there is no mask
    assert np.bincount(lengths)[:7] / len(lengths) == pytest.approx(poisson.pmf(range(7), mean), abs=0.015)


def test_whole_sentences_come_in_every_order_equally_often():
    # The second ends in two marks, and the third in none. One token in twelve is hidden.
    sentences = [(10, 11, 12, 3), (20, 21, 3, 4), (30, 31, 32, 33)]
    rng, vocabulary = np.random.default_rng(0), Vocabulary(MASK + 1, sentence_ends=(3, 4))
    orders = [np.concatenate(order) for order in permutations(sentences)]
    seen = Counter()
    for _ in range(1200):
        inputs, targets = Bart(rate=0.05)(orders[0], rng, vocabulary)
        assert np.array_equal(targets, orders[0])
        (number,) = [number for number, order in enumerate(orders) if (inputs != order).sum() == 1]
        seen[number] += 1
    assert list(seen.values()) == pytest.approx([200] * 6, abs=45)

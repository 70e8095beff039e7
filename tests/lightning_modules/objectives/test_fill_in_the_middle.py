from collections import Counter

import numpy as np
import pytest

from lightning_modules import Vocabulary
from lightning_modules.objectives import FillInTheMiddle

NAMES = {10: "a", 11: "b", 99: "PRE", 98: "SUF", 97: "MID"}


def shares(objective, draws=4000):
    rng = np.random.default_rng(0)
    pairs = [objective(np.array([10, 11]), rng, Vocabulary(100, sentinels=3)) for _ in range(draws)]
    seen = Counter(" | ".join(" ".join(NAMES[token] for token in side) for side in pair).strip() for pair in pairs)
    return {example: count / draws for example, count in seen.items()}


def test_two_independent_cuts_and_two_orders_give_every_layout_its_share():
    # Nine pairs of cuts times two orders. With an empty prefix, the orders look the same.
    eighteenths = {
        "PRE SUF a b MID |": 2,
        "PRE SUF b MID | a": 4,
        "PRE SUF MID | a b": 4,
        "PRE a SUF b MID |": 1,
        "PRE SUF b MID a |": 1,
        "PRE a SUF MID | b": 2,
        "PRE SUF MID a | b": 2,
        "PRE a b SUF MID |": 1,
        "PRE SUF MID a b |": 1,
    }
    expected = {example: count / 18 for example, count in eighteenths.items()}
    assert shares(FillInTheMiddle(rate=1)) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("objective", "plain"), [(FillInTheMiddle(), 0.5), (FillInTheMiddle(rate=0.9), 0.1)])
def test_the_other_texts_are_plain_language_modelling(objective, plain):
    assert shares(objective)["| a b"] == pytest.approx(plain, abs=0.025)


@pytest.mark.parametrize("rate", [0, 50, float("nan")])
def test_a_rate_that_is_no_share_is_refused(rate):
    with pytest.raises(ValueError, match="above 0 and at most 1"):
        FillInTheMiddle(rate)

import numpy as np
import pytest

from lightning_modules import Corpus, Examples, Vocabulary
from lightning_modules.data.mixture import Mixture
from lightning_modules.objectives import ReplaceSpans


def task(number, size):
    """Each example's input names its task, and its target its index."""
    return Examples([[number]] * size, [[index] for index in range(size)])


def drawn(mixture, steps, batch_size):
    pairs = [pair for step in steps for draw in mixture.draws(step, batch_size) for pair in draw]
    return [(*pair.inputs.tolist(), *pair.targets.tolist()) for pair in pairs]


def corpus(tokens):
    return Corpus(np.arange(10, 10 + tokens), np.array([tokens]), ReplaceSpans(), Vocabulary(1000), input_length=41)


def test_a_batch_is_a_function_of_seed_and_step():
    def mixture(seed):
        return Mixture([corpus(200), task(0, 7)], [2, 1], seed)

    in_order = mixture(0)
    batches = [drawn(in_order, [step], 6) for step in range(12)]
    for step in (11, 0, 5, 5, 3):
        assert drawn(in_order, [step], 6) == drawn(mixture(0), [step], 6) == batches[step]
        assert drawn(mixture(1), [step], 6) != batches[step]


@pytest.mark.parametrize("batch_size", [1, 8, 60])
def test_each_epoch_reads_every_example_once_in_a_new_order(batch_size):
    examples = drawn(Mixture([task(0, 20), task(1, 3)], [1, 1], seed=0), range(120 // batch_size), batch_size)
    epochs = np.reshape([index for number, index in examples if number == 0], (3, 20)).tolist()
    assert [sorted(epoch) for epoch in epochs] == [list(range(20))] * 3
    assert len({tuple(epoch) for epoch in epochs}) == 3


def test_the_same_text_gets_new_noise_each_time():
    assert len(set(drawn(Mixture([corpus(40)], [1], seed=0), range(3), 2))) == 6


@pytest.mark.parametrize(
    ("weights", "shares"),
    [
        ([1, 1, 1], [1 / 3] * 3),
        # T5's rules on sets of 2,490, 392,702 and 40 million examples: a cap of 2^19, and a temperature of 2.
        ([2_490, 392_702, 2**19], [0.002708, 0.427091, 0.570201]),
        (np.sqrt([2_490, 392_702, 2**21]), [0.023485, 0.294938, 0.681576]),
    ],
)
def test_sources_get_their_shares_and_every_batch_is_full(weights, shares):
    mixture = Mixture([task(number, 50) for number in range(3)], weights, seed=0)
    batches = np.array([drawn(mixture, [step], 7) for step in range(500)])
    assert batches.shape == (500, 7, 2)
    assert np.bincount(batches[..., 0].ravel()) == pytest.approx(3500 * np.array(shares), abs=2)


@pytest.mark.parametrize(
    ("sizes", "weights"), [([], []), ([0], [1]), ([3], [0]), ([3], [1, 1]), ([3, 3], [1, np.nan]), ([3], [np.inf])]
)
def test_a_mixture_that_cannot_be_drawn_from_is_refused(sizes, weights):
    with pytest.raises(ValueError, match="a positive weight for each"):
        Mixture([task(0, size) for size in sizes], weights, seed=0)

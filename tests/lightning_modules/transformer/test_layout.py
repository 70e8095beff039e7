import numpy as np
import pytest

from lightning_modules.transformer.layout import NO_EXAMPLE, lay_out


def laid_out(*sides):
    return lay_out(*([np.zeros(length) for length in side] for side in sides), pack=True)


def test_labels_of_one_length_do_not_keep_their_inputs_from_sharing_rows():
    source, target = laid_out([12, 4, 4, 4], [2, 2, 2, 2])
    assert source.examples_RL.tolist() == [[0] * 12, [3] * 4 + [2] * 4 + [1] * 4]
    assert target.examples_RL.tolist() == [[NO_EXAMPLE] * 4 + [0, 0], [3, 3, 2, 2, 1, 1]]


@pytest.mark.parametrize("seed", range(20))
def test_each_example_is_whole_and_in_the_same_row_on_both_sides(seed):
    rng = np.random.default_rng(seed)
    sides = [rng.integers(1, rng.integers(2, 40), 15) for _ in range(2)]
    rows = []
    for lengths, layout in zip(sides, laid_out(*sides), strict=True):
        assert layout.to_flat(layout.examples_RL).tolist() == np.repeat(range(15), lengths).tolist()
        assert layout.to_flat(layout.positions()).tolist() == [place for each in lengths for place in range(each)]
        assert int((layout.examples_RL != NO_EXAMPLE).sum()) == lengths.sum()
        rows.append([(layout.examples_RL == example).any(1).tolist() for example in range(15)])
    assert rows[0] == rows[1]

import numpy as np
import pytest

from lightning_modules import Corpus, Examples, Vocabulary
from lightning_modules.data.mixture import Mixture
from lightning_modules.objectives import LM, OBJECTIVES, Deshuffling, PrefixLM, SpanCorruption


def corpus(objective, document_ends, input_length, ends_type=np.int64):
    tokens = np.arange(10, 10 + document_ends[-1], dtype=np.uint16)
    return Corpus(tokens, np.array(document_ends, dtype=ends_type), objective, Vocabulary(32_100), input_length)


def windows(source):
    return [source.pairs(index, np.random.default_rng(0)) for index in range(len(source))]


def targets(source):
    return [[pair.targets.tolist() for pair in window] for window in windows(source)]


def test_windows_join_documents_with_nothing_between():
    assert targets(corpus(LM(), [2, 5, 9], input_length=5)) == [[[10, 11, 12, 13]], [[14, 15, 16, 17]]]


@pytest.mark.parametrize("ends_type", [np.int64, np.uint32, np.uint64])
def test_deshuffling_keeps_documents_apart_and_skips_single_tokens(ends_type):
    source = corpus(Deshuffling(), [2, 2, 6, 7, 10, 14], input_length=7, ends_type=ends_type)
    assert targets(source) == [[[10, 11], [12, 13, 14, 15]], [[17, 18, 19], [20, 21]]]


def test_prefix_lm_keeps_documents_apart():
    (window,) = windows(corpus(PrefixLM(), [3, 6], input_length=7))
    assert [np.concatenate(pair).tolist() for pair in window] == [[10, 11, 12], [13, 14, 15]]


def test_span_corruption_reads_enough_to_fill_the_inputs():
    source = corpus(SpanCorruption(), [2 * 568], input_length=512)
    assert [(len(pair.inputs) + 1, len(pair.targets) + 1) for (pair,) in windows(source)] == [(512, 114)] * 2


@pytest.mark.parametrize("name", OBJECTIVES)
def test_a_corpus_shorter_than_a_window_still_gives_an_example(name):
    ((pair,),) = windows(corpus(OBJECTIVES[name](), [1, 2], input_length=256))
    assert {10, 11} <= {*pair.inputs, *pair.targets}
    assert pair.inputs.dtype == pair.targets.dtype == np.int64


def test_long_examples_lose_their_tail_and_keep_room_for_the_end_token():
    examples = Examples([[5, 6, 7, 8], [5]], [[9, 10, 11], []], input_length=4, target_length=3)
    assert [[side.tolist() for side in pair] for (pair,) in windows(examples)] == [[[5, 6, 7], [9, 10]], [[5], []]]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: corpus(LM(), [0], input_length=8), "at least 2 tokens"),
        (lambda: corpus(PrefixLM(), [9], input_length=2), "input_length is 2"),
        (lambda: corpus(SpanCorruption(0.5, 3), [999], input_length=512), "needs 128 sentinels .* has 100"),
        (lambda: Examples([[5], [6]], [[7]]), "2 inputs, but 1 targets"),
        (lambda: Examples([[5]], [[7]], target_length=0), "target_length is 0"),
    ],
)
def test_sources_that_cannot_work_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_the_warmup_reads_the_same_text_in_ever_longer_pieces():
    corpus = Corpus(np.arange(3, 3 + 127), np.array([127]), LM(), Vocabulary(300), 128, warmup_steps=100)
    counts = []
    for step in (0, 25, 50, 75, 99, 100):
        (pairs,) = Mixture([corpus], [1], seed=0).draws(step, 1)
        assert np.concatenate([pair.targets for pair in pairs]).tolist() == list(range(3, 130))
        assert np.ptp([len(pair.targets) for pair in pairs]) <= 1
        counts.append(len(pairs))
    assert counts == [12, 7, 4, 2, 2, 1]  # 12 to the powers 1, 3/4, 1/2, 1/4, 1/100 and 0, rounded up


@pytest.mark.parametrize("name", OBJECTIVES)
@pytest.mark.parametrize("length", [24, 32, 128])
def test_every_objective_takes_the_shortest_pieces(name, length):
    tokens, ends = np.arange(2000) % 100 + 3, np.array([11, 12, 40, 2000])
    corpus = Corpus(tokens, ends, OBJECTIVES[name](), Vocabulary(300), length, warmup_steps=10)
    for index in range(len(corpus)):
        pairs = corpus.pairs(index, np.random.default_rng(index), step=0)
        assert len(pairs) >= 2 and all(len(pair.inputs) < 20 for pair in pairs)

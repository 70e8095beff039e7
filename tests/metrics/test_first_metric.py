import random

import numpy as np
import pytest
from sacrebleu import CHRF

from benchmark.metrics import METRICS
from benchmark.metrics.details import constant_guess, jackknife
from benchmark.metrics.scoring import score, score_subsets, score_task
from benchmark.metrics.task_scores import BenchmarkScoring, Scoring
from tests.metrics.test_tasks import row, task

RNG = random.Random(0)
COUNTS = ("nll", "tokens", "bytes", "correct_tokens", "matched_tokens", "unknown_words", "unknown_words_right")


def plain(metric, labels=None):
    return Scoring([metric], labels)


@pytest.mark.parametrize("metric", METRICS)
def test_a_subset_scores_as_those_rows_alone(metric):
    labels = ["1", "2"] if metric in ("f1", "macro_f1", "matthews", "pearson", "spearman", "invalid_rate") else None

    def text():
        return RNG.choice(labels) if labels else " ".join(RNG.choices("ab", k=RNG.randint(5, 7)))

    rows = [row(text(), *{text(), text()}, **{key: RNG.randint(1, 9) for key in COUNTS}) for _ in range(12)]
    for each in rows if METRICS[metric].reads == "choices" else ():
        each |= {"choices": [text(), each["references"][0]], "log_likelihoods": [-RNG.random(), -RNG.random()]}
    subsets = [[0, 2, 3, 7, 8, 11], list(range(1, 12))]
    expected = [score([metric], [rows[each] for each in subset], labels)[metric] for subset in subsets]
    assert score_subsets(metric, rows, labels, subsets) == pytest.approx(expected)


def test_the_jackknife_of_a_mean_gives_its_standard_error():
    rows = [row("a", "a" if number < 10 else "b") for number in range(25)]
    left_out = np.array(jackknife(plain("accuracy"), rows))
    assert (24 * left_out.var()) ** 0.5 == pytest.approx(100 * (0.4 * 0.6 / 24) ** 0.5)


def test_the_order_of_a_file_does_not_show_in_the_blocks():
    rows = [row("a", "ab"[number % 2]) for number in range(2000)]
    left_out = np.array(jackknife(plain("accuracy"), rows))
    assert (39 * left_out.var()) ** 0.5 == pytest.approx(100 * (0.25 / 2000) ** 0.5, rel=0.3)


@pytest.mark.parametrize("key", ["group", "cluster"])
def test_rows_of_a_group_are_left_out_together(key):
    rows = [row("a", answer, **{key: answer}) for answer in "aaab"]
    assert sorted(jackknife(plain("accuracy"), rows)) == [0, 100]
    assert jackknife(plain("accuracy"), rows[:3]) == []


def test_a_benchmarks_jackknife_is_of_its_average():
    scoring = BenchmarkScoring({name: task(name).scoring("validation") for name in ("mrpc", "mnli", "sst2")})
    sets = {"mrpc": "mrpc", "mnli/matched": "mnli", "mnli/mismatched": "mnli", "sst2": "sst2"}
    by_set = [[row(*RNG.choices(task(leaf).labels, k=2), set=name) for _ in range(6)] for name, leaf in sets.items()]
    expected = [
        score_task(scoring, [each for rows in by_set for each in rows[:out] + rows[out + 1 :]])["average"]
        for out in range(6)
    ]
    assert sorted(jackknife(scoring, [each for rows in by_set for each in rows])) == pytest.approx(sorted(expected))


@pytest.mark.parametrize(("metric", "expected"), [("accuracy", 75), ("f1", 40), ("matthews", 0), ("nll", None)])
def test_a_constant_guess_is_the_best_label_for_the_metric(metric, expected):
    rows = [row("?", answer) for answer in ("no", "no", "no", "yes")]
    assert constant_guess(plain(metric, ["no", "yes"]), rows) == pytest.approx(expected)


@pytest.mark.parametrize("examples", [25, 240])
def test_a_constant_text_is_about_as_good_as_the_best_reference(examples):
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshr", k=rng.randint(2, 6))) for _ in range(60)]
    texts = [" ".join(rng.choices(words, k=rng.choice([2, 2, 3, 3, 4, 9, 12]))) for _ in range(examples)]
    chrf = CHRF(references=[texts])
    each = sorted(chrf.corpus_score([text] * examples, None).score for text in texts)
    assert each[examples // 2] < 0.7 * each[-1]
    assert 0.9 * each[-1] < constant_guess(plain("chrf"), [row("?", text) for text in texts]) <= each[-1] + 1e-9


@pytest.mark.parametrize("metric", ["rouge1", "rouge2", "token_f1"])
def test_a_constant_text_gets_one_of_a_few_unlike_answers_right(metric):
    rows = [row("?", text) for text in ("", "Paris", "William Shakespeare", "seven")]
    assert constant_guess(plain(metric), rows) == pytest.approx(25)


def test_the_likelihoods_jackknife_is_bits_per_byte_without_each_example():
    rows = [
        {"id": number, "input": "", "references": ["x" * size], "prediction": "x", "nll": nats, "bytes": size}
        for number, (size, nats) in enumerate([(1, 2.0), (3, 1.0), (4, 5.0)])
    ]
    left_out = jackknife(Scoring(("chrf",), None), rows, "bits_per_byte")
    assert sorted(left_out) == pytest.approx(sorted(nats / size / np.log(2) for size, nats in [(7, 6), (5, 7), (4, 3)]))

"""What a report needs beyond a task's scores: samples of generated text, the jackknife, and a constant guess.

The last two are of the first metric, which is a mean of parts: over a task's sets, and in a benchmark over its members
and their metrics.
"""

import hashlib
import json
import random
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from benchmark.metrics import NEED_CHOICES, NEED_NUMBERS, reads_text
from benchmark.metrics.overlap import Bleu
from benchmark.metrics.rules import CHOICES, RULES, Rows
from benchmark.metrics.scoring import METRIC_CLASSES, Own, by_set, score, score_subsets, tokenizers
from benchmark.metrics.segmentation import has_unspaced_script, split_words
from benchmark.metrics.task_scores import PHRASING, AnyScoring, Scoring, named_sets

Item = TypeVar("Item")

_MOST_BINS = 5
_EXAMPLES_FOR_A_BIN = 5
_SAMPLES = 12
_LONGEST_SAMPLE = 400
_COUNTS = ("tokens", "correct_tokens", "matched_tokens", "unknown_words", "unknown_words_right")
_LATER_PHRASING = re.compile(rf"(^|/){PHRASING}(?!1$)\d+$")
_NOT_FOR_FREE_TEXT = {*NEED_NUMBERS, "macro_f1", "matthews"}


def task_details(scoring: AnyScoring, rows: Rows, scores: Mapping[str, float]) -> dict[str, dict[str, Any]]:
    """JSON for each set with free text, by the name that its rows have in `set`. `scores` are the task's."""
    details = {}
    for name, leaf in named_sets(scoring):
        # A rule turns the text into a verdict, and its reference may be a wrong answer.
        if not (
            _LATER_PHRASING.search(name)
            or leaf.labels
            or leaf.rule
            or leaf.is_corpus
            or _NOT_FOR_FREE_TEXT & set(leaf.metrics)
        ):
            own_scores = {metric: scores[_joined(name, metric)] for metric in leaf.measured}
            details[name] = _set_details([row for row in rows if row.get("set", "") == name], own_scores, leaf.own)
    return details


def _joined(*names: str) -> str:
    return "/".join(filter(None, names))


def _set_details(rows: Rows, scores: dict[str, float], own: Own) -> dict[str, Any]:
    inputs, outputs, references = ([row[key] for row in rows] for key in ("input", "prediction", "references"))
    by_length = sorted(rows, key=_words)
    first = next(iter(scores))
    chosen = tokenizers([first], rows)
    return {
        "examples": hashlib.sha256(json.dumps([inputs, references]).encode()).hexdigest(),
        "scores": scores,
        "bins": [_bin(first, by_length[start:end], own, chosen) for start, end in _bin_bounds(by_length)],
        "samples": [_sample(row) for row in _evenly_spaced(by_length, _SAMPLES)],
        "bleu": {
            name: metric.breakdown(outputs, references)
            for name in scores
            if name in METRIC_CLASSES and issubclass(metric := METRIC_CLASSES[name], Bleu)
        },
        "counts": {key: sum(row[key] for row in rows) for key in _COUNTS if key in rows[0]},
    } | ({"by_character": True} if any(map(has_unspaced_script, inputs)) else {})


def _words(row: Mapping[str, Any]) -> int:
    return len(split_words(row["input"]))


def _bin_bounds(by_length: Rows) -> Iterator[tuple[int, int]]:
    """Each cut is at the change of length that is nearest to an equal share, so no length is in two bins."""
    size, lengths = len(by_length), list(map(_words, by_length))
    count = min(_MOST_BINS, size // _EXAMPLES_FOR_A_BIN)
    changes = [place for place in range(1, size) if lengths[place - 1] != lengths[place]]
    cuts = {_nearest(changes, size * share / count) for share in range(1, count) if changes}
    return pairwise([0, *sorted(cuts), size])


def _nearest(places: Sequence[int], wanted: float) -> int:
    return min(places, key=lambda place: abs(place - wanted))


def _bin(metric: str, rows: Rows, own: Own, chosen: Mapping[str, str]) -> dict[str, Any]:
    is_undefined = metric == "unknown_word_recall" and not any(row["unknown_words"] for row in rows)
    return {
        "min_words": _words(rows[0]),
        "max_words": _words(rows[-1]),
        "examples": len(rows),
        "score": None if is_undefined else score([metric], rows, None, own, chosen)[metric],
    }


def _evenly_spaced(items: Sequence[Item], most: int) -> list[Item]:
    """The middle one of each equal part."""
    parts = min(most, len(items))
    return [items[(2 * part + 1) * len(items) // (2 * parts)] for part in range(parts)]


def _sample(row: Mapping[str, Any]) -> dict[str, Any]:
    texts = {
        "input": row["input"],
        "reference": row["references"][0],
        "prediction": row.get("output", row["prediction"]),
    }
    shortened = {key: text[:_LONGEST_SAMPLE] + "…" * (len(text) > _LONGEST_SAMPLE) for key, text in texts.items()}
    return shortened | {"words": _words(row), "references": len(row["references"])}


BLOCKS = 40
_MOST_GUESSES = 10
_TEXTS_TRIED = 30
_FEWEST_ROWS_TRIED, _MOST_ROWS_TRIED, _CHARACTERS_TRIED = 12, 100, 10_000


class _Part(NamedTuple):
    weight: float
    metric: str
    scoring: Scoring
    rows: Rows

    def readable(self, rows: Rows) -> Rows:
        return RULES[self.scoring.rule](self.metric, rows) if self.scoring.rule else rows

    def scores(self, rows: Rows, subsets: list[list[int]]) -> list[float]:
        return score_subsets(self.metric, rows, self.scoring.labels, subsets, self.scoring.own)


def jackknife(scoring: AnyScoring, rows: Rows, shared: str | None = None) -> list[float]:
    """The score with each block of examples left out in turn. Every run on the same examples has the same blocks.

    It is the table's score, or the `shared` one, which is a mean over the members that have it.
    """
    parts = [(part, part.readable(part.rows)) for part in _parts(scoring, rows, shared)]
    ranks = [_shuffled_ranks(readable) for _, readable in parts]
    if (blocks := min(BLOCKS, *(each.max() + 1 for each in ranks))) < 2:
        return []
    total = np.zeros(blocks)
    for (part, readable), own in zip(parts, ranks, strict=True):
        subsets = [np.flatnonzero(own % blocks != block).tolist() for block in range(blocks)]
        total += part.weight * np.array(part.scores(readable, subsets))
    return total.tolist()


def constant_guess(scoring: AnyScoring, rows: Rows) -> float | None:
    """The score of giving every example the same answer. None for a metric that does not read the answer."""
    total = 0.0
    for part in _parts(scoring, rows):
        if not (reads_text(part.metric) or part.metric in NEED_CHOICES) or part.scoring.is_lower_better(part.metric):
            return None
        guessed = map(part.readable, _guessed_rows(part))
        total += part.weight * max(part.scores(each, [list(range(len(each)))])[0] for each in guessed)
    return total


def _guessed_rows(part: _Part) -> list[Rows]:
    """For each guess. Among choices it is a position, or the last one of a row that has fewer."""
    if part.scoring.rule != CHOICES:
        return [_answered(part.rows, guess) for guess in _guesses(part)]

    def choosing(row: Mapping[str, Any], position: int) -> dict[str, Any]:
        chosen = row["choices"][min(position, len(row["choices"]) - 1)]
        certain = [0.0 if option == chosen else -np.inf for option in row["choices"]]
        return {**row, "prediction": chosen, "log_likelihoods": certain}

    positions = min(_MOST_GUESSES, max(len(row["choices"]) for row in part.rows))
    return [[choosing(row, position) for row in part.rows] for position in range(positions)]


def _answered(rows: Rows, guess: str) -> Rows:
    return [{**row, "prediction": guess} for row in rows]


def _guesses(part: _Part) -> list[str]:
    """The commonest labels. Of free text, the commonest reference and the one that does best on a sample."""
    counts = Counter(row["references"][0] for row in part.rows)
    if part.scoring.labels:
        return sorted(part.scoring.labels, key=lambda label: -counts[label])[:_MOST_GUESSES]
    commonest = counts.most_common(1)[0][0]
    if part.scoring.rule:  # it may not be able to read a sample
        return [commonest]
    # A metric that weighs recall, as chrF does, favours long guesses, so all lengths are tried.
    texts = _evenly_spaced(sorted(filter(None, counts), key=len) or [commonest], _TEXTS_TRIED)
    fitting = _CHARACTERS_TRIED * len(part.rows) // max(1, sum(map(len, counts.elements())))
    sample = _evenly_spaced(part.rows, min(max(fitting, _FEWEST_ROWS_TRIED), _MOST_ROWS_TRIED))
    rows: list[Mapping[str, Any]] = []
    subsets = []
    for text in texts:
        # Its own example would count for far more in a sample than in the whole.
        others = [row for row in sample if len(sample) == len(part.rows) or row["references"][0] != text] or sample
        subsets.append(list(range(len(rows), len(rows) + len(others))))
        rows += _answered(others, text)
    return [commonest, texts[np.argmax(part.scores(rows, subsets))]]


def _parts(scoring: AnyScoring, rows: Rows, shared: str | None = None) -> Iterator[_Part]:
    sets = by_set(rows)
    members = {name: leaf for name, leaf in scoring.members.items() if not shared or shared in leaf.measured}
    for member, leaf in members.items():
        metrics, keys = [shared] if shared else leaf.metrics if member else leaf.metrics[:1], leaf.sets
        for metric in metrics:
            for key in keys:
                own = sets["/".join(filter(None, [member, key]))]
                yield _Part(1 / (len(members) * len(metrics) * len(keys)), metric, leaf, own)


def _shuffled_ranks(rows: Rows) -> np.ndarray:
    """Rows of one group share a rank, since they are not independent. Files are often sorted, so ranks are shuffled."""
    groups = [row.get("group", row.get("cluster", place)) for place, row in enumerate(rows)]
    rng = random.Random(0)  # whose random() Python keeps the same in every version
    ranks = {group: rank for rank, group in enumerate(sorted(dict.fromkeys(groups), key=lambda _: rng.random()))}
    return np.array([ranks[group] for group in groups])

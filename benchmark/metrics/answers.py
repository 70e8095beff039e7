"""Metrics of answers that are taken from the input.

In SQuAD's, case, ASCII punctuation and English articles do not count, and the best reference is taken.
"""

import re
import string
from collections import Counter

from benchmark.data.entities import read_written
from benchmark.metrics.local_metric import LocalMetric, MeanMetric

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(a|an|the)\b")


class _BestAnswer(MeanMetric):
    def shares(self, predictions: list[str], references: list[list[str]]) -> list[float]:
        return [
            max(self.agreement(_words(prediction), _words(answer)) for answer in answers)
            for prediction, answers in zip(predictions, references, strict=True)
        ]

    def agreement(self, predicted: list[str], answer: list[str]) -> float:
        raise NotImplementedError


class ExactMatch(_BestAnswer):
    """The share of predictions with the very words of a reference."""

    def agreement(self, predicted: list[str], answer: list[str]) -> float:
        return predicted == answer


class TokenF1(_BestAnswer):
    """The mean F1 of shared words. As in SQuAD 2, an empty prediction is right for an empty answer."""

    def agreement(self, predicted: list[str], answer: list[str]) -> float:
        if predicted == answer:
            return 1
        return 2 * (Counter(predicted) & Counter(answer)).total() / (len(predicted) + len(answer))


class EntityF1(LocalMetric):
    """F1 over the entities of all examples. One is right if its type and its very words are, wherever it stands."""

    def measure(self, predictions: list[str], references: list[list[str]], labels: list[str] | None) -> float:
        pairs = [
            (read_written(said), read_written(true[0])) for said, true in zip(predictions, references, strict=True)
        ]
        right = sum((said & true).total() for said, true in pairs)
        return 200 * right / max(1, sum(said.total() + true.total() for said, true in pairs))


def _words(text: str) -> list[str]:
    return _ARTICLE.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()

"""Rows of predictions -> scores."""

from collections.abc import Mapping, Sequence
from tempfile import TemporaryDirectory
from typing import Any

from benchmark.errors import InputError
from benchmark.metrics import answers, classification, correlation, likelihood, overlap
from benchmark.metrics.local_metric import LocalMetric
from lightning_modules.checks import suggestion

METRIC_CLASSES: dict[str, type[LocalMetric]] = {
    "accuracy": classification.Accuracy,
    "f1": classification.F1,
    "macro_f1": classification.MacroF1,
    "matthews": classification.Matthews,
    "pearson": correlation.Pearson,
    "spearman": correlation.Spearman,
    "exact_match": answers.ExactMatch,
    "token_f1": answers.TokenF1,
    "bleu": overlap.Bleu,
    "chrf": overlap.Chrf,
    "rouge1": overlap.Rouge1,
    "rouge2": overlap.Rouge2,
    "rougeL": overlap.RougeL,
    "invalid_rate": classification.InvalidRate,
    "token_accuracy": likelihood.TokenAccuracy,
    "nll": likelihood.Nll,
    "bits_per_byte": likelihood.BitsPerByte,
}
_ROW_KEYS = {"predictions": "prediction"}


def score(
    metrics: Sequence[str], predictions: Sequence[Mapping[str, Any]], labels: Sequence[str] | None
) -> dict[str, float]:
    """Scores from 0 to 100 (correlations from -100), except `nll` and `bits_per_byte`.

    A row needs only the keys that its metrics read: `prediction` and `references`, or `nll` (the sum over the
    target, in nats), `tokens`, `correct_tokens` and `bytes`. Scores are finite, unless a row's own `nll` is not.
    """
    if not predictions:
        raise InputError("there are no examples to score. Check the task's evaluation split.")
    scores = {}
    # Even a metric that is kept in memory makes its cache folder, by default under the home folder.
    with TemporaryDirectory() as cache:
        for name in metrics:
            if name not in METRIC_CLASSES:
                raise InputError(f'unknown metric "{name}". {suggestion(name, METRIC_CLASSES)}')
            metric = METRIC_CLASSES[name](keep_in_memory=True, cache_dir=cache, seed=0)
            inputs = {column: [row[_ROW_KEYS.get(column, column)] for row in predictions] for column in metric.inputs()}
            scores[name] = metric.compute(**inputs, labels=list(labels) if labels else None)["score"]
    return scores

"""Metrics for translations and summaries, with T5's options."""

from itertools import zip_longest
from typing import Any

import numpy as np

from benchmark.metrics.local_metric import LocalMetric, MeanMetric, Subsets


class _OfSacrebleu(LocalMetric):
    @classmethod
    def scorer(cls) -> Any:
        raise NotImplementedError

    def on_subsets(self, subsets: Subsets, *, labels: list[str] | None, **inputs: Any) -> list[float]:
        # Private, but what SacreBLEU's own significance tests use. A test holds them to its public score.
        scorer = self.scorer()
        counts = np.array(scorer._extract_corpus_statistics(inputs["predictions"], _streams(inputs["references"])))
        return [scorer._compute_score_from_stats(counts[rows].sum(0).tolist()).score for rows in subsets]


class Bleu(_OfSacrebleu):
    """SacreBLEU over the corpus: case kept, exponential smoothing, the "intl" tokenizer."""

    tokenize, smoothing, lowercase = "intl", "exp", False

    def measure(self, predictions: list[str], references: list[list[str]], labels: list[str] | None) -> float:
        return self.breakdown(predictions, references)["score"]

    @classmethod
    def scorer(cls) -> Any:
        from sacrebleu import BLEU

        # force: no warning about tokenized text
        return BLEU(tokenize=cls.tokenize, smooth_method=cls.smoothing, lowercase=cls.lowercase, force=True)

    @classmethod
    def breakdown(cls, predictions: list[str], references: list[list[str]]) -> dict[str, Any]:
        """The score, what it is made of, and SacreBLEU's signature."""
        bleu = cls.scorer()
        found = bleu.corpus_score(predictions, _streams(references))
        return {
            "score": min(100, found.score),  # rounding can pass 100
            "precisions": found.precisions,
            "brevity_penalty": found.bp,
            "length_ratio": found.ratio,
            "signature": str(bleu.get_signature()),
        }


class BleuUncased(Bleu):
    """SacreBLEU over the corpus: lower case, no smoothing, the "13a" tokenizer."""

    tokenize, smoothing, lowercase = "13a", "none", True


class Chrf(_OfSacrebleu):
    """SacreBLEU's chrF over the corpus, with its defaults."""

    @classmethod
    def scorer(cls) -> Any:
        from sacrebleu import CHRF

        return CHRF()

    def measure(self, predictions: list[str], references: list[list[str]], labels: list[str] | None) -> float:
        return self.scorer().corpus_score(predictions, _streams(references)).score


class _Rouge(MeanMetric):
    """The mean F-measure against the best reference, unstemmed. rouge_score sees only a to z and digits."""

    variant: str

    def shares(self, predictions: list[str], references: list[list[str]]) -> list[float]:
        from rouge_score.rouge_scorer import RougeScorer
        from rouge_score.tokenizers import DefaultTokenizer

        # Left to choose its own tokenizer, the scorer logs a line and sets up the root logger.
        scorer = RougeScorer([self.variant], tokenizer=DefaultTokenizer())
        return [
            scorer.score_multi(map(_sentence_lines, answers), _sentence_lines(prediction))[self.variant].fmeasure
            for prediction, answers in zip(predictions, references, strict=True)
        ]


class Rouge1(_Rouge):
    """ROUGE over single words."""

    variant = "rouge1"


class Rouge2(_Rouge):
    """ROUGE over pairs of words."""

    variant = "rouge2"


class RougeL(_Rouge):
    """Summary-level ROUGE-L (rougeLsum), which is what T5 reports."""

    variant = "rougeLsum"


def _streams(references: list[list[str]]) -> list[tuple[str, ...]]:
    """All first references, all second ones, and so on. SacreBLEU takes None where an example has no more."""
    return list(zip_longest(*references))


def _sentence_lines(text: str) -> str:
    return text.replace(" . ", " .\n")

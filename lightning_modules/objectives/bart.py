"""BART's noise (Lewis et al., arXiv 1910.13461): text infilling and sentence permutation."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from lightning_modules.checks import require_at_least
from lightning_modules.objectives.objective import Denoising, Pair
from lightning_modules.objectives.spans import span_counts
from lightning_modules.vocabulary import Tokens, Vocabulary

LONGEST_MEAN = 1e9  # longer than any text, and within what NumPy can draw


@dataclass(frozen=True)
class Bart(Denoising):
    """Shuffle the sentences, then put one mask in place of each span; the target is the original.

    a b c . d e .  ->  d M e . M . | a b c . d e .

    Span lengths are Poisson, so a span can be empty and only add a mask. A sentence ends at one of the vocabulary's
    `sentence_ends`; without any, the order stays.
    """

    rate: float = 0.3
    mean_span: float = 3.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(self, 1, "mean_span")

    def sentinels_needed(self, input_length: int) -> int:
        return 1

    def hidden_targets(self, pair: Pair, vocabulary: Vocabulary) -> NDArray[np.bool_]:
        """Tokens move, so only those that the input lacks altogether are surely hidden."""
        return ~np.isin(pair.targets, pair.inputs)

    def __call__(self, tokens: Tokens, rng: Generator, vocabulary: Vocabulary) -> Pair:
        shuffled = _shuffle_sentences(tokens, rng, vocabulary)
        noise, _ = span_counts(len(tokens), self.rate, self.mean_span)
        lengths = self._span_lengths(noise, rng)
        # Spans go into the gaps around the clean tokens, and share a gap only when there are more spans than gaps.
        clean = len(tokens) - noise
        gaps = np.sort(rng.permutation(max(clean + 1, len(lengths)))[: len(lengths)] % (clean + 1))
        hidden = np.arange(noise) + np.repeat(gaps, lengths)
        return Pair(inputs=np.insert(np.delete(shuffled, hidden), gaps, vocabulary.mask), targets=tokens)

    def _span_lengths(self, noise: int, rng: Generator) -> Tokens:
        """Lengths in random order that add up to `noise`, for which the last one drawn is cut short."""
        drawn = np.zeros(0, dtype=np.int64)
        while drawn.sum() < noise:
            drawn = np.concatenate([drawn, rng.poisson(min(self.mean_span, LONGEST_MEAN), noise)])
        ends = drawn.cumsum()
        lengths = np.diff(ends[ends < noise], prepend=0, append=noise)
        # With more masks than hidden tokens, the inputs would outgrow the text. Empty spans give way.
        surplus = np.flatnonzero(lengths == 0)[: max(len(lengths) - noise, 0)]
        return rng.permutation(np.delete(lengths, surplus))


def _shuffle_sentences(tokens: Tokens, rng: Generator, vocabulary: Vocabulary) -> Tokens:
    """A run of end marks, as in "?!", ends one sentence. What follows the last mark counts as a sentence too."""
    is_end = np.isin(tokens, vocabulary.sentence_ends)
    sentences = np.split(tokens, np.flatnonzero(is_end[:-1] & ~is_end[1:]) + 1)
    return np.concatenate([sentences[number] for number in rng.permutation(len(sentences))])

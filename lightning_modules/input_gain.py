"""How well a model does its objective on given text, and how much of that it owes to its input.

Denoising starts on a plateau, where a model predicts how frequent words are and ignores the input. Its loss looks
fine there. The input gain shows it: the rise in loss when the input's ordinary tokens are swapped for other text.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from pytorch_lightning.utilities import move_data_to_device

from lightning_modules.architectures.architecture import Architecture
from lightning_modules.data.sources import Corpus
from lightning_modules.objectives.objective import Pair
from lightning_modules.prediction import token_losses, without_dropout
from lightning_modules.seeding import Stream, generator
from lightning_modules.vocabulary import Tokens, Vocabulary


class Measured(NamedTuple):
    nll: float
    """The mean over all that training predicts, in nats a token."""
    input_gain: float | None
    """In nats a hidden token. None if no input has text, or no target is hidden."""


class Windows(NamedTuple):
    corpus: Corpus
    indices: Sequence[int]


class InputGain:
    """The noise is the same for every model and seed."""

    def __init__(self, samples: Sequence[Windows], batch_size: int) -> None:
        self._batch_size = batch_size
        self._pairs: list[Pair] = []
        self._swapped: list[Pair] = []
        hidden: list[np.ndarray] = []
        rng = generator(0, Stream.HELD_OUT)
        for corpus, indices in samples:
            drawn = (pair for index in indices for pair in corpus.pairs(index, rng))
            pairs, vocabulary = (
                [Pair(*(np.asarray(side, np.int64) for side in pair)) for pair in drawn],
                corpus.vocabulary,
            )
            self._pairs += pairs
            # Within one corpus, or telling its language from another's would pass for a gain.
            self._swapped += swap_inputs(pairs, vocabulary)
            for pair in pairs:
                has_text = not vocabulary.is_sentinel(pair.inputs).all()
                hidden.append(np.append(corpus.objective.hidden_targets(pair, vocabulary), False) & has_text)
        self._hidden_N = np.concatenate(hidden)

    def measure(self, model: Architecture) -> Measured:
        if not model.config.family.generates:
            nll = self._masked_lm_loss(model, self._pairs)
            return Measured(nll, self._masked_lm_loss(model, self._swapped) - nll)
        nll_N, gain = self._losses(model, self._pairs), None
        if self._hidden_N.any():
            gain = float((self._losses(model, self._swapped) - nll_N)[self._hidden_N].mean())
        return Measured(float(nll_N.mean()), gain)

    def _batches(self, pairs: list[Pair]) -> list[list[Pair]]:
        return [pairs[start : start + self._batch_size] for start in range(0, len(pairs), self._batch_size)]

    def _losses(self, model: Architecture, pairs: list[Pair]) -> np.ndarray:
        return np.concatenate([token_losses(model, batch) for batch in self._batches(pairs)])

    @torch.no_grad()
    def _masked_lm_loss(self, model: Architecture, pairs: list[Pair]) -> float:
        """An encoder predicts only what is hidden."""
        device = next(model.parameters()).device
        with without_dropout(model):
            sums = [model.loss(move_data_to_device(model.collate(each), device))[1] for each in self._batches(pairs)]
        return sum(map(float, sums)) / max(1, sum(map(model.loss_terms, pairs)))


def swap_inputs(pairs: Sequence[Pair], vocabulary: Vocabulary) -> list[Pair]:
    """Each input gets the text of those half the list away. Sentinels stay, or counting spans would earn a gain."""
    tokens: Tokens = np.concatenate([pair.inputs for pair in pairs])
    is_text = ~vocabulary.is_sentinel(tokens)
    tokens[is_text] = np.roll(tokens[is_text], is_text.sum() // 2)
    inputs = np.split(tokens, np.cumsum([len(pair.inputs) for pair in pairs])[:-1])
    return [Pair(swapped, pair.targets) for swapped, pair in zip(inputs, pairs, strict=True)]

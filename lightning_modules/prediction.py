"""What a trained model says: its outputs, and how likely it finds given targets."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from pytorch_lightning.utilities import move_data_to_device
from torch import Tensor

from lightning_modules.architectures.architecture import Architecture
from lightning_modules.ensemble import Ensemble
from lightning_modules.kernels.best import best_places
from lightning_modules.objectives.objective import Pair
from lightning_modules.vocabulary import EOS, UNKNOWN, Tokens

Predictor = Architecture | Ensemble
LEAST_SHARE_DROPPED = 1 / 8
MOST_TARGET_TOKENS = 4096  # with T5's vocabulary, their logits take 0.5 GB, and the softmax as much again
MOST_TOKENS = 16_384  # inputs too, whose attention outweighs the logits when the targets are short


class Likelihood(NamedTuple):
    """One target under teacher forcing. Its end token counts."""

    nll: float
    """The sum over its tokens, in nats."""
    tokens: int
    correct_tokens: int
    """The unknown token is never correct, since it is not the word."""


@torch.inference_mode()
def greedy(
    model: Predictor, inputs: Sequence[Tokens], max_length: int, vocabulary_size: int | None = None
) -> list[list[int]]:
    """At most `max_length` tokens for each input, without the end token.

    With `vocabulary_size`, the embedding's spare rows, which no tokenizer can decode, are never chosen.
    """
    if not len(inputs):
        return []
    with without_dropout(model):
        return _decode_greedily(model, inputs, max_length, model.writable(vocabulary_size))


def _decode_greedily(
    model: Predictor, inputs: Sequence[Tokens], max_length: int, vocabulary_size: int | None
) -> list[list[int]]:
    """Finished rows leave the batch, a few at a time, since that copies all that the others remember."""
    outputs: list[list[int]] = [[] for _ in inputs]
    unfinished, rows = dict(enumerate(outputs)), len(inputs)
    decoding = model.start_decoding(inputs)
    for length in range(1, max_length + 1):
        tokens_B = best_places(decoding.logits_BV[:, :vocabulary_size])
        tokens = tokens_B.tolist()
        unfinished = {row: output for row, output in unfinished.items() if tokens[row] != EOS}
        for row, output in unfinished.items():
            output.append(tokens[row])
        if not unfinished or length == max_length:
            break
        if len(unfinished) <= (1 - LEAST_SHARE_DROPPED) * rows:
            decoding.keep(kept := tokens_B.new_tensor(list(unfinished)))
            tokens_B, unfinished, rows = tokens_B[kept], dict(enumerate(unfinished.values())), len(unfinished)
        decoding.advance(tokens_B)
    return outputs


@torch.inference_mode()
def likelihoods(model: Predictor, pairs: Sequence[Pair]) -> list[Likelihood]:
    """Any number of pairs: they go through the model a part at a time, so that memory stays bounded."""
    with without_dropout(model):
        return [found for part in _parts(pairs) for found in _likelihoods_at_once(model, part)]


@torch.inference_mode()
def token_losses(model: Architecture, pairs: Sequence[Pair]) -> NDArray[np.float64]:
    """The nll of each target and end token, one pair after another."""
    with without_dropout(model):
        return torch.cat([_forced(model, part)[2] for part in _parts(pairs)]).numpy()


def rank_labels(model: Predictor, inputs: Sequence[Tokens], labels: Sequence[Tokens]) -> list[int]:
    """For each input, the index of the likeliest label: by the sum over its tokens, the end token among them."""
    nll_LB = [[found.nll for found in likelihoods(model, [Pair(each, label) for each in inputs])] for label in labels]
    return np.argmin(nll_LB, axis=0).tolist()


def _parts(pairs: Sequence[Pair]) -> Iterator[Sequence[Pair]]:
    """Neighbours that keep within both limits together. A longer pair stays whole, and alone."""
    part: list[Pair] = []
    inputs = targets = 0
    for pair in pairs:
        inputs, targets = inputs + len(pair.inputs) + 1, targets + len(pair.targets) + 1
        if part and (targets > MOST_TARGET_TOKENS or inputs + targets > MOST_TOKENS):
            yield part
            part, inputs, targets = [], len(pair.inputs) + 1, len(pair.targets) + 1
        part.append(pair)
    if part:
        yield part


def _forced(model: Predictor, pairs: Sequence[Pair]) -> tuple[Tensor, Tensor, Tensor]:
    """The logits, the labels, and on the CPU the nll of each."""
    batch = move_data_to_device(model.collate(pairs), next(model.parameters()).device)
    logits_NV = model(batch).float()
    return logits_NV, batch.labels_N, F.cross_entropy(logits_NV, batch.labels_N, reduction="none").cpu().double()


def _likelihoods_at_once(model: Predictor, pairs: Sequence[Pair]) -> list[Likelihood]:
    logits_NV, labels_N, nll_N = _forced(model, pairs)
    correct_N = ((best_places(logits_NV) == labels_N) & (labels_N != UNKNOWN)).cpu()
    lengths = [len(pair.targets) + 1 for pair in pairs]
    return [
        Likelihood(float(nll.sum()), len(nll), int(correct.sum()))
        for nll, correct in zip(nll_N.split(lengths), correct_N.split(lengths), strict=True)
    ]


@contextmanager
def without_dropout(model: Predictor) -> Iterator[None]:
    was_training = model.training
    model.eval()
    try:
        yield
    finally:
        model.train(was_training)

"""What every architecture offers to training and prediction."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from lightning_modules.config.checks import SettingError
from lightning_modules.config.model import ModelConfig
from lightning_modules.kernels.attention import rule_out_cudnn_attention
from lightning_modules.objectives.objective import Pair
from lightning_modules.transformer.layout import flatten, shift_right
from lightning_modules.vocabulary import PAD, Tokens, with_eos


class Batch(Protocol):
    """A named tuple of tensors in an architecture's own layout."""

    @property
    def labels_N(self) -> Tensor:
        """Each example's targets and end token, one example after another."""

    def feeding(self, written_N: Tensor) -> "Batch":
        """The same batch, but the decoder reads these tokens as if it had written them in place of the labels."""


class Decoding(Protocol):
    """Outputs under way, one for each row."""

    @property
    def logits_BV(self) -> Tensor:
        """Scores of each row's next token."""

    def advance(self, tokens_B: Tensor) -> None:
        """Append one token to each row."""

    def keep(self, rows: Tensor) -> None:
        """Carry on with these rows only, in this order."""


class Explanation(NamedTuple):
    """How a model writes one target. Both T and S count the end token."""

    attention_LHTS: Tensor | None
    """From each target token to the input, by layer and head. None for a model that does not attend."""
    p_gen_T: Tensor | None = None
    """The chance of generating each token, and not copying it."""


class Visibility(NamedTuple):
    """Which of a pair's tokens may attend to which, over all stacks."""

    fed_L: Tensor
    visible_LL: Tensor


class Architecture(nn.Module, ABC):
    copies: ClassVar[bool] = False
    """It writes the k-th unknown word of the input as the id k after the vocabulary's last."""
    leaves_weights_unused: ClassVar[bool] = False
    """A batch may give some of its weights no gradient, which DDP must be told."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        rule_out_cudnn_attention()

    @abstractmethod
    def collate(self, pairs: Sequence[Pair], pack: bool = True) -> Batch:
        """Lay the pairs out, on the CPU. Packing changes the speed, not the result."""

    @abstractmethod
    def forward(self, batch: Any) -> Tensor:
        """Logits for `batch.labels_N`, and for no other position."""

    @abstractmethod
    def start_decoding(self, inputs: Sequence[Tokens]) -> Decoding: ...

    def explain(self, batch: Any) -> Explanation:
        """For a batch of one pair."""
        return Explanation(None)

    def visibility(self, batch: Any) -> Visibility | None:
        """For a batch of one pair. None for a model that has no attention masks."""
        return None

    def continuation(self, context: Tokens, tokens: Tokens) -> Pair:
        """A pair whose targets end in `tokens`, which the model reads straight after `context`, as one text."""
        return Pair(context[:0], np.concatenate([context, tokens]))

    def writable(self, vocabulary_size: int | None) -> int | None:
        """How many of the logits stand for text. Spare rows of the embedding do not."""
        return None if self.copies else vocabulary_size

    def as_fed(self, written: Tensor) -> Tensor:
        """What the decoder reads after writing these."""
        return written

    def loss_terms(self, pair: Pair) -> int:
        """How many predictions its loss on this pair is the sum of."""
        return len(pair.targets) + 1

    def loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The loss to minimise, and the plain negative log-likelihood. Both are sums over target tokens."""
        return summed_loss(self(batch), batch.labels_N, self.config.z_loss)

    def layer_matrices(self) -> list[nn.Module]:
        """Those that LoRA can update."""
        return []

    def lora_matrices(self, modules: Sequence[str] | None) -> dict[str, Any]:
        """By name, those that end in one of `modules`, as peft matches them, or else all."""
        matrices = set(self.layer_matrices())
        named = {name: module for name, module in self.named_modules() if module in matrices}
        if modules is None:
            return named
        endings = [f".{ending}" for ending in modules]
        for ending in (each for each in endings if not any(f".{name}".endswith(each) for name in named)):
            known = ", ".join(dict.fromkeys(re.sub(r".*\.\d+\.", "", name) for name in named))
            message = (
                f'no matrix of this model\'s layers is named "{ending[1:]}". Give one of these, or its end: {known}.'
            )
            raise SettingError(message, "lora_modules")
        return {name: module for name, module in named.items() if f".{name}".endswith(tuple(endings))}

    def layers_from_top(self) -> list[list[list[nn.Parameter]]]:
        """By stack and layer, for gradual unfreezing."""
        return []

    def head_parameters(self) -> list[nn.Parameter]:
        return [parameter for name, parameter in self.named_parameters() if name.startswith("heads.")]

    def checkpoint_activations(self) -> None:
        """From now on, compute each layer's activations again in the backward pass, where the model can."""

    def compile_layers(self, shapes: str | None) -> bool:
        """From now on, train through `torch.compile` on batches of `static` or `dynamic` size, or with None without it.

        Returns whether the model can.
        """
        return False

    def check(self) -> None:
        """Raises if, with its present weights, it does what no model may."""

    def untie(self, name: str) -> bool:
        """Whether it could give this shared weight a value of its own."""
        return False


def summed_loss(logits_NV: Tensor, labels_N: Tensor, z_loss: float) -> tuple[Tensor, Tensor]:
    logits_NV = logits_NV.float()
    log_normaliser_N = logits_NV.logsumexp(-1)
    nll = (log_normaliser_N - logits_NV.gather(1, labels_N[:, None])[:, 0]).sum()
    return nll + z_loss * log_normaliser_N.square().sum(), nll.detach()


@contextmanager
def without_dropout(model: nn.Module) -> Iterator[None]:
    was_training = model.training
    model.eval()
    try:
        yield
    finally:
        model.train(was_training)


class PaddedBatch(NamedTuple):
    source_BS: Tensor
    fed_BT: Tensor
    real_BT: Tensor
    labels_N: Tensor

    def feeding(self, written_N: Tensor) -> "PaddedBatch":
        return self._replace(fed_BT=self.fed_BT.masked_scatter(self.real_BT, shift_right(written_N, self.labels_N)))


class PaddedModel(Architecture):
    """The base of a user's own architecture: one method on padded batches, from which training and decoding follow.

    A subclass is built as `Class(config, ids, **settings)`, and calls `super().__init__(config)`.
    """

    leaves_weights_unused = True

    @abstractmethod
    def logits(self, source_BS: Tensor, fed_BT: Tensor) -> Tensor:
        """Shaped BTV: the scores of the token after each of `fed_BT`, which must not depend on later ones.

        Both are padded with 0 on the right. A source ends with the end token, 1, and `fed_BT` starts with 0.
        """

    def collate(self, pairs: Sequence[Pair], pack: bool = True) -> PaddedBatch:
        targets = [with_eos(pair.targets) for pair in pairs]
        lengths_B, labels_N = torch.tensor(list(map(len, targets))), flatten(targets)
        real_BT = torch.arange(int(lengths_B.max())) < lengths_B[:, None]
        empty = PaddedBatch(_padded([pair.inputs for pair in pairs]), torch.full(real_BT.shape, PAD), real_BT, labels_N)
        return empty.feeding(labels_N)

    def forward(self, batch: PaddedBatch) -> Tensor:
        return self.logits(batch.source_BS, batch.fed_BT)[batch.real_BT]

    def start_decoding(self, inputs: Sequence[Tokens]) -> Decoding:
        return _UncachedDecoding(self, _padded(inputs).to(next(self.parameters()).device))

    @torch.no_grad()
    def check(self) -> None:
        """A model that sees ahead would get a likelihood that it has not earned."""
        device = next(self.parameters()).device
        source_BS, fed_BT = (torch.tensor(rows, device=device) for rows in ([[3, 4, 1]] * 2, [[0, 3, 3], [0, 3, 4]]))
        with without_dropout(self):
            first, second = self.logits(source_BS, fed_BT)[:, :2]
        if not torch.allclose(first, second, rtol=1e-4, atol=1e-5, equal_nan=True):
            raise SettingError(f"the logits of {type(self).__name__} depend on later tokens of fed_BT. Mask those.")


def _padded(inputs: Sequence[Tokens]) -> Tensor:
    return pad_sequence([flatten([with_eos(tokens)]) for tokens in inputs], batch_first=True, padding_value=PAD)


class _UncachedDecoding:
    """With no cache, each token costs a pass over all before it."""

    def __init__(self, model: PaddedModel, source_BS: Tensor) -> None:
        self._model, self._source_BS, self._fed_BT = model, source_BS, source_BS[:, :0]
        self.advance(torch.full_like(source_BS[:, 0], PAD))

    def advance(self, tokens_B: Tensor) -> None:
        self._fed_BT = torch.cat([self._fed_BT, tokens_B[:, None]], dim=1)
        self.logits_BV = self._model.logits(self._source_BS, self._fed_BT)[:, -1]

    def keep(self, rows: Tensor) -> None:
        self._source_BS, self._fed_BT, self.logits_BV = self._source_BS[rows], self._fed_BT[rows], self.logits_BV[rows]

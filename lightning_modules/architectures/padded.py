"""The base of a user's own architecture: one method on padded batches, from which training and decoding follow."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lightning_modules.architectures.architecture import Architecture, Decoding, Explanation
from lightning_modules.checks import SettingError
from lightning_modules.objectives.objective import Pair
from lightning_modules.transformer.layout import fed_after, flatten
from lightning_modules.vocabulary import PAD, Tokens, with_eos


class PaddedBatch(NamedTuple):
    source_BS: Tensor
    fed_BT: Tensor
    real_BT: Tensor
    labels_N: Tensor

    def feeding(self, written_N: Tensor) -> "PaddedBatch":
        return self._replace(fed_BT=self.fed_BT.masked_scatter(self.real_BT, fed_after(written_N, self.labels_N)))


class PaddedModel(Architecture):
    """A subclass is built as `Class(config, ids, **settings)`, and calls `super().__init__(config)`."""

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
        return _Rereading(self, _padded(inputs).to(next(self.parameters()).device))

    def explain(self, batch: PaddedBatch) -> Explanation:
        return Explanation(None)

    @torch.no_grad()
    def check(self) -> None:
        """A model that sees ahead would get a likelihood that it has not earned."""
        was_training, device = self.training, next(self.parameters()).device
        source_BS, fed_BT = (torch.tensor(rows, device=device) for rows in ([[3, 4, 1]] * 2, [[0, 3, 3], [0, 3, 4]]))
        first, second = self.eval().logits(source_BS, fed_BT)[:, :2]
        self.train(was_training)
        if not torch.allclose(first, second, rtol=1e-4, atol=1e-5, equal_nan=True):
            raise SettingError(f"the logits of {type(self).__name__} depend on later tokens of fed_BT. Mask those.")


def _padded(inputs: Sequence[Tokens]) -> Tensor:
    return pad_sequence([flatten([with_eos(tokens)]) for tokens in inputs], batch_first=True, padding_value=PAD)


class _Rereading:
    """With no cache, each token costs a pass over all before it."""

    def __init__(self, model: PaddedModel, source_BS: Tensor) -> None:
        self._model, self._source_BS, self._fed_BT = model, source_BS, source_BS[:, :0]
        self.advance(torch.full_like(source_BS[:, 0], PAD))

    def advance(self, tokens_B: Tensor) -> None:
        self._fed_BT = torch.cat([self._fed_BT, tokens_B[:, None]], dim=1)
        self.logits_BV = self._model.logits(self._source_BS, self._fed_BT)[:, -1]

    def keep(self, rows: Tensor) -> None:
        self._source_BS, self._fed_BT, self.logits_BV = self._source_BS[rows], self._fed_BT[rows], self.logits_BV[rows]

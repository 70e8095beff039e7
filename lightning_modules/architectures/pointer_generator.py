"""The pointer-generator of See et al. 2017, which writes a word from its vocabulary or copies one from the source.

P(w) = p_gen P_vocab(w) + (1 - p_gen) (the attention on the positions that hold w)

An example extends the vocabulary by its own unknown words: the k-th, which a pair holds as -1 - k, has the id V + k.
"""

from collections.abc import Sequence
from typing import ClassVar, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_modules.architectures.architecture import Explanation
from lightning_modules.architectures.config import ModelConfig
from lightning_modules.architectures.recurrent import AttentionLSTM, Reading, RecurrentBatch
from lightning_modules.objectives.objective import Pair
from lightning_modules.recurrent.attention import Look
from lightning_modules.transformer.attention import HIDDEN
from lightning_modules.transformer.layout import Layout, flatten
from lightning_modules.vocabulary import UNKNOWN, Rows, Tokens, with_eos

LEAST_ATTENTION = 1e-30  # keeps the loss finite


class PointerGenerator(AttentionLSTM):
    """Its logits are log-probabilities over the extended vocabulary."""

    copies: ClassVar[bool] = True

    def __init__(self, config: ModelConfig, rows: Rows) -> None:
        super().__init__(config, rows)
        self.gate = nn.Linear(4 * config.d_model, 1)
        self._size = rows.target

    def collate(self, pairs: Sequence[Pair], pack: bool = True) -> RecurrentBatch:
        batch = super().collate(pairs)
        # A word that was cut off the input cannot be copied.
        targets = [np.where((each < 0) & ~np.isin(each, inputs), UNKNOWN, each) for inputs, each in pairs]
        copies_M = self._extended([pair.inputs for pair in pairs])
        return batch._replace(labels_N=self._extended(targets), copies_BS=batch.source.layout.to_rows(copies_M))

    def as_fed(self, written: Tensor) -> Tensor:
        return written.masked_fill(written >= self._size, UNKNOWN)

    def scores(self, reading: Reading, layout: Layout, copies_BS: Tensor | None) -> Tensor:
        copies_NS, weights_NS = _for_each_token(copies_BS, layout), cast(Look, reading.look).weights_NS.float()
        unknown_words = max(int(copies_NS.max()) + 1 - self._size, 0)
        generated_NV = self.embedding.logits(reading.hidden_ND).float().log_softmax(-1)
        generated_NX = F.pad(generated_NV, (0, unknown_words), value=HIDDEN)
        copied_NX = torch.zeros_like(generated_NX).scatter_add_(1, copies_NS, weights_NS)
        is_absent_NX = torch.ones_like(copied_NX, dtype=torch.bool).scatter_(1, copies_NS, False)
        return self._mixed(reading, generated_NX, copied_NX, is_absent_NX)

    def explain(self, batch: RecurrentBatch) -> Explanation:
        reading = self._taught(batch)
        return Explanation(cast(Look, reading.look).weights_NS[None, None], self._gate(reading)[:, 0].sigmoid())

    def _loss(self, reading: Reading, batch: RecurrentBatch) -> tuple[Tensor, Tensor]:
        """As `scores`, for the labels alone."""
        labels_N1, logits_NV = batch.labels_N[:, None], self.embedding.logits(reading.hidden_ND).float()
        log_normaliser_N1 = logits_NV.logsumexp(-1, keepdim=True)
        generated_N1 = logits_NV.gather(1, self.as_fed(labels_N1)) - log_normaliser_N1
        generated_N1 = generated_N1.masked_fill(labels_N1 >= self._size, HIDDEN)
        holds_NS = _for_each_token(batch.copies_BS, batch.target.layout) == labels_N1
        copied_N1 = (cast(Look, reading.look).weights_NS.float() * holds_NS).sum(1, keepdim=True)
        nll = -self._mixed(reading, generated_N1, copied_N1, ~holds_NS.any(1, keepdim=True)).sum()
        return nll + self.config.z_loss * log_normaliser_N1.square().sum(), nll.detach()

    def _mixed(self, reading: Reading, log_generated: Tensor, copied: Tensor, is_absent: Tensor) -> Tensor:
        gate_N1 = self._gate(reading)
        log_copied = copied.clamp(min=LEAST_ATTENTION).log().masked_fill(is_absent, HIDDEN)
        return torch.logaddexp(F.logsigmoid(gate_N1) + log_generated, F.logsigmoid(-gate_N1) + log_copied)

    def _gate(self, reading: Reading) -> Tensor:
        """The logit of p_gen."""
        seen = [cast(Look, reading.look).context_NE, reading.states_ND, reading.fed_ND]
        return self.gate(torch.cat(seen, dim=1)).float()

    def _extended(self, sequences: Sequence[Tokens]) -> Tensor:
        return flatten([with_eos(np.where(tokens < 0, self._size - 1 - tokens, tokens)) for tokens in sequences])


def _for_each_token(copies_BS: Tensor | None, layout: Layout) -> Tensor:
    return cast(Tensor, copies_BS)[layout.to_flat(layout.examples_RL)]

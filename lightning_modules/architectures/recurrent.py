"""LSTM encoder-decoders: with the context vector alone (Sutskever et al. 2014), and with attention.

What the decoder attends to is not fed back into it, so under teacher forcing it runs as one fused LSTM.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from pytorch_lightning.utilities import move_data_to_device
from torch import Tensor, nn

from lightning_modules.architectures.architecture import Architecture, Decoding, Explanation
from lightning_modules.architectures.config import ModelConfig
from lightning_modules.kernels.dropout import Dropout
from lightning_modules.objectives.objective import Pair
from lightning_modules.recurrent.attention import Look, Memory, SourceAttention
from lightning_modules.recurrent.lstm import Decoder, Encoder, State
from lightning_modules.recurrent.timeline import Timeline
from lightning_modules.transformer.embedding import TokenEmbedding
from lightning_modules.transformer.layout import Layout, fed_after, flatten, lay_out
from lightning_modules.vocabulary import PAD, Rows, Tokens, with_eos


class Side(NamedTuple):
    """The sources or the fed targets of a batch."""

    tokens_N: Tensor
    timeline: Timeline
    layout: Layout
    """For attention, with one example a row."""


class RecurrentBatch(NamedTuple):
    source: Side
    target: Side
    labels_N: Tensor
    copies_BS: Tensor | None = None
    """The id that copying each source position writes."""

    def feeding(self, written_N: Tensor) -> "RecurrentBatch":
        return self._replace(target=self.target._replace(tokens_N=fed_after(written_N, self.labels_N)))


class Carry(NamedTuple):
    """What the decoder takes from one token to the next."""

    states: list[State]
    memory: Memory | None

    def rows(self, rows: Tensor) -> "Carry":
        return Carry([state.rows(rows) for state in self.states], self.memory.rows(rows) if self.memory else None)


class Reading(NamedTuple):
    """The decoder at each of the tokens that it was fed."""

    fed_ND: Tensor
    states_ND: Tensor
    look: Look | None
    hidden_ND: Tensor
    """What the output layer reads."""


class ContextLSTM(Architecture):
    """The decoder sees nothing of the source but the encoder's last states."""

    def __init__(self, config: ModelConfig, rows: Rows) -> None:
        super().__init__(config)
        self.embedding = TokenEmbedding(config, rows)
        self.encoder, self.decoder = Encoder(config), Decoder(config)
        self.dropout = Dropout(config.dropout)

    def collate(self, pairs: Sequence[Pair], pack: bool = True) -> RecurrentBatch:
        target = _side([with_eos(pair.targets) for pair in pairs])
        batch = RecurrentBatch(_side([with_eos(pair.inputs) for pair in pairs]), target, target.tokens_N)
        return batch.feeding(batch.labels_N)

    def forward(self, batch: RecurrentBatch) -> Tensor:
        return self.scores(self._taught(batch), batch.target.layout, batch.copies_BS)

    def loss(self, batch: RecurrentBatch) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        reading = self._taught(batch)
        loss, nll = self._loss(reading, batch)
        return loss + self.config.coverage * reading.look.overlap if reading.look else loss, nll

    def start_decoding(self, inputs: Sequence[Tokens]) -> Decoding:
        batch = self.collate([Pair(tokens, tokens[:0]) for tokens in inputs])
        batch = move_data_to_device(batch, self.embedding.table.weight.device)
        return _RecurrentDecoding(self, self.encode(batch.source), batch.copies_BS)

    def explain(self, batch: RecurrentBatch) -> Explanation:
        look = self._taught(batch).look
        return Explanation(look.weights_NS[None, None] if look else None)

    def encode(self, source: Side) -> Carry:
        return Carry(self.encoder(self.embedding.of_source(source.tokens_N), source.timeline)[1], None)

    def read(self, target: Side, carry: Carry) -> tuple[Reading, Carry]:
        fed_ND = self.embedding(target.tokens_N)
        states_ND, states = self.decoder(fed_ND, target.timeline, carry.states)
        states_ND = self.dropout(states_ND)
        return Reading(fed_ND, states_ND, None, states_ND), carry._replace(states=states)

    def scores(self, reading: Reading, layout: Layout, copies_BS: Tensor | None) -> Tensor:
        return self.embedding.logits(reading.hidden_ND)

    def _loss(self, reading: Reading, batch: RecurrentBatch) -> tuple[Tensor, Tensor]:
        return self.embedding.loss(reading.hidden_ND, batch.labels_N, self.config.z_loss)

    def _taught(self, batch: RecurrentBatch) -> Reading:
        return self.read(batch.target, self.encode(batch.source))[0]


class AttentionLSTM(ContextLSTM):
    """The logits are a linear map of the decoder's state and of what it attends to, through a layer of width D."""

    def __init__(self, config: ModelConfig, rows: Rows) -> None:
        super().__init__(config, rows)
        self.attention = SourceAttention(config)
        self.combine = nn.Linear(3 * config.d_model, config.d_model)

    def encode(self, source: Side) -> Carry:
        encoded_ME, states = self.encoder(self.embedding.of_source(source.tokens_N), source.timeline)
        return Carry(states, self.attention.remember(self.dropout(encoded_ME), source.layout))

    def read(self, target: Side, carry: Carry) -> tuple[Reading, Carry]:
        reading, carry = super().read(target, carry)
        look, memory = self.attention(reading.states_ND, target.layout, carry.memory)
        hidden_ND = self.combine(torch.cat([reading.states_ND, look.context_NE], dim=1))
        return reading._replace(look=look, hidden_ND=hidden_ND), carry._replace(memory=memory)


class _RecurrentDecoding:
    def __init__(self, model: ContextLSTM, carry: Carry, copies_BS: Tensor | None) -> None:
        self._model, self._carry, self._copies_BS = model, carry, copies_BS
        hidden_BD = carry.states[0].hidden_BD
        self.advance(torch.full((len(hidden_BD),), PAD, device=hidden_BD.device))

    def advance(self, tokens_B: Tensor) -> None:
        rows, device = len(tokens_B), tokens_B.device
        fed = Side(self._model.as_fed(tokens_B), Timeline.one_step(rows, device), Layout.one_token_rows(rows, device))
        reading, self._carry = self._model.read(fed, self._carry)
        self.logits_BV = self._model.scores(reading, fed.layout, self._copies_BS)

    def keep(self, rows: Tensor) -> None:
        self._carry, self.logits_BV = self._carry.rows(rows), self.logits_BV[rows]
        self._copies_BS = None if self._copies_BS is None else self._copies_BS[rows]


def _side(sequences: Sequence[Tokens]) -> Side:
    return Side(flatten(sequences), Timeline.of(list(map(len, sequences))), *lay_out(sequences, pack=False))

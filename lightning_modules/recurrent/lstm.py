"""torch's fused LSTM over a flat list of tokens, which holds no padding."""

from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from lightning_modules.architectures.config import ModelConfig
from lightning_modules.kernels.dropout import Dropout
from lightning_modules.recurrent.timeline import Timeline


class State(NamedTuple):
    hidden_BD: Tensor
    cell_BD: Tensor

    def rows(self, rows: Tensor | slice) -> "State":
        return State(self.hidden_BD[rows], self.cell_BD[rows])


class Encoder(nn.Module):
    """Reads both ways, and hands its last states over to each layer of the decoder."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.d_model
        inputs = [width] + [2 * width] * (config.encoder_depth - 1)
        self.forwards = nn.ModuleList(nn.LSTM(each, width) for each in inputs)
        self.backwards = nn.ModuleList(nn.LSTM(each, width) for each in inputs)
        self.hidden_handover = nn.Linear(2 * width, config.decoder_depth * width)
        self.cell_handover = nn.Linear(2 * width, config.decoder_depth * width)
        self.dropout = Dropout(config.dropout)

    def forward(self, hidden_MD: Tensor, timeline: Timeline) -> tuple[Tensor, list[State]]:
        width = hidden_MD.shape[1]
        start = State(*hidden_MD.new_zeros(2, timeline.sizes[0], width))
        for forwards, backwards in zip(self.forwards, self.backwards, strict=True):
            hidden_MD = self.dropout(hidden_MD)
            ahead_MD, at_end = _read(forwards, hidden_MD, timeline.forwards_N, timeline, start)
            behind_MD, at_start = _read(backwards, hidden_MD, timeline.backwards_N, timeline, start)
            hidden_MD = torch.cat([ahead_MD, behind_MD], dim=1)
        hiddens = self.hidden_handover(torch.cat([at_end.hidden_BD, at_start.hidden_BD], dim=1)).split(width, dim=1)
        cells = self.cell_handover(torch.cat([at_end.cell_BD, at_start.cell_BD], dim=1)).split(width, dim=1)
        return hidden_MD, list(map(State, hiddens, cells))


class Decoder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.LSTM(config.d_model, config.d_model) for _ in range(config.decoder_depth))
        self.dropout = Dropout(config.dropout)

    def forward(self, hidden_ND: Tensor, timeline: Timeline, states: list[State]) -> tuple[Tensor, list[State]]:
        after = []
        for layer, state in zip(self.layers, states, strict=True):
            hidden_ND, state = _read(layer, self.dropout(hidden_ND), timeline.forwards_N, timeline, state)
            after.append(state)
        return hidden_ND, after


def _read(lstm: nn.Module, flat_ND: Tensor, order_N: Tensor, timeline: Timeline, start: State) -> tuple[Tensor, State]:
    """The output at each token, and each example's state after its last one."""
    dtype = next(lstm.parameters()).dtype
    state = State(*(each.to(dtype) for each in start.rows(timeline.longest_first_B)))
    # Autocast would run cuDNN's LSTM in fp16, whose gradients underflow without loss scaling.
    with torch.autocast(flat_ND.device.type, enabled=False):
        read = _in_blocks if flat_ND.is_cpu else _at_once
        outputs_ND, state = read(lstm, flat_ND.index_select(0, order_N).to(dtype), timeline.sizes, state)
    return outputs_ND.index_select(0, order_N.argsort()), state.rows(timeline.longest_first_B.argsort())


def _at_once(lstm: nn.Module, packed_ND: Tensor, sizes: tuple[int, ...], state: State) -> tuple[Tensor, State]:
    outputs, (hidden_1BD, cell_1BD) = lstm(PackedSequence(packed_ND, torch.tensor(sizes)), _for_torch(state))
    return outputs.data, State(hidden_1BD[0], cell_1BD[0])


def _in_blocks(lstm: nn.Module, packed_ND: Tensor, sizes: tuple[int, ...], state: State) -> tuple[Tensor, State]:
    """The CPU's fused kernel takes only rectangles, and torch's fallback has a backward pass quadratic in the length.

    So each stretch of time steps in which no example ends is one call.
    """
    blocks = [(len(list(steps)), rows) for rows, steps in groupby(sizes)]
    outputs, ended = [], []
    for (steps, rows), block in zip(blocks, packed_ND.split([steps * rows for steps, rows in blocks]), strict=True):
        ended.append(state.rows(slice(rows, None)))
        output_TBD, (hidden_1BD, cell_1BD) = lstm(block.view(steps, rows, -1), _for_torch(state.rows(slice(rows))))
        outputs.append(output_TBD.flatten(0, 1))
        state = State(hidden_1BD[0], cell_1BD[0])
    return torch.cat(outputs), State(*map(torch.cat, zip(state, *ended[::-1], strict=True)))


def _for_torch(state: State) -> tuple[Tensor, Tensor]:
    return state.hidden_BD[None].contiguous(), state.cell_BD[None].contiguous()

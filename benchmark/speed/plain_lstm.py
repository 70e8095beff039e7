"""Our `lstm` as a tutorial would write it: every sentence is padded to one length, and every position gets logits."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmark.speed.stock_t5 import IGNORED, padded
from lightning_modules.objectives.objective import Pair
from lightning_modules.vocabulary import PAD


class PlainLSTM(nn.Module):
    def __init__(self, vocabulary_size: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, width)
        self.encoder = nn.LSTM(width, width, batch_first=True, bidirectional=True)
        self.handovers = nn.ModuleList(nn.Linear(2 * width, width) for _ in ("hidden", "cell"))
        self.decoder = nn.LSTM(width, width, batch_first=True)
        self.output = nn.Linear(width, vocabulary_size)

    def forward(self, inputs_BS: Tensor, labels_BT: Tensor) -> dict[str, Tensor]:
        _, last = self.encoder(self.embedding(inputs_BS))
        state = [handover(torch.cat(list(both), 1))[None] for handover, both in zip(self.handovers, last, strict=True)]
        fed_BT = F.pad(labels_BT.clamp(min=PAD), (1, -1), value=PAD)
        logits_BTV = self.output(self.decoder(self.embedding(fed_BT), tuple(state))[0])
        return {"loss": F.cross_entropy(logits_BTV.flatten(0, 1), labels_BT.flatten(), ignore_index=IGNORED)}


def fixed_batch(pairs: Sequence[Pair], length: int) -> dict[str, Tensor]:
    def filled(rows: Tensor, filler: int) -> Tensor:
        return F.pad(rows, (0, length - rows.shape[1]), value=filler)

    return {
        "inputs_BS": filled(padded(pair.inputs for pair in pairs), PAD),
        "labels_BT": filled(padded((pair.targets for pair in pairs), IGNORED), IGNORED),
    }

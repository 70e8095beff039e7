"""An architecture: `model: {architecture: bag_of_words.py:BagOfWords, pooling: max}`."""

from typing import Literal

import torch
from torch import Tensor, nn

from lightning_modules import ModelConfig, PaddedModel


class BagOfWords(PaddedModel):
    """A GRU writes the target, and knows the source's words but not their order."""

    def __init__(self, config: ModelConfig, ids: int, pooling: Literal["mean", "max"] = "mean") -> None:
        super().__init__(config)
        self.bag = nn.EmbeddingBag(ids, config.d_model, mode=pooling, padding_idx=0)
        self.embedding = nn.Embedding(ids, config.d_model)
        self.decoder = nn.GRU(2 * config.d_model, config.d_model, config.layers, batch_first=True)
        self.output = nn.Linear(config.d_model, ids)

    def logits(self, source_BS: Tensor, fed_BT: Tensor) -> Tensor:
        fed_BTD = self.embedding(fed_BT)
        source_BTD = self.bag(source_BS)[:, None].expand_as(fed_BTD)
        hidden_BTD, _ = self.decoder(torch.cat([fed_BTD, source_BTD], dim=-1))
        return self.output(hidden_BTD)

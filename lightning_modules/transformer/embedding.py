"""Tokens into the model and logits out of it."""

import torch.nn.functional as F
from torch import Tensor, nn

from lightning_modules.architectures.config import ModelConfig
from lightning_modules.transformer.cross_entropy import cross_entropy


class TokenEmbedding(nn.Module):
    def __init__(self, config: ModelConfig, rows: int) -> None:
        super().__init__()
        self.table = nn.Embedding(rows, config.d_model)
        # An untied output layer starts and is scaled like a tied one, so that tying is the only difference.
        self.output = None if config.tie_embeddings else nn.Embedding(rows, config.d_model)
        self.output_scale = config.d_model**-0.5

    def forward(self, tokens_N: Tensor) -> Tensor:
        return self.table(tokens_N)

    def logits(self, hidden_ND: Tensor) -> Tensor:
        return F.linear(hidden_ND * self.output_scale, self._output_VD)

    def loss(self, hidden_ND: Tensor, labels_N: Tensor, z_loss: float) -> tuple[Tensor, Tensor]:
        return cross_entropy(hidden_ND * self.output_scale, self._output_VD, labels_N, z_loss)

    @property
    def _output_VD(self) -> Tensor:
        return (self.table if self.output is None else self.output).weight

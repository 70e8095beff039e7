"""Tokens into the model and logits out of it."""

import torch.nn.functional as F
from torch import Tensor, nn

from lightning_modules.config.model import ModelConfig
from lightning_modules.kernels.cross_entropy import cross_entropy
from lightning_modules.kernels.linear import linear
from lightning_modules.vocabulary import Rows

SPARSE_FROM_ROWS = 8192


class TokenEmbedding(nn.Module):
    def __init__(self, config: ModelConfig, rows: Rows) -> None:
        super().__init__()
        self.table = nn.Embedding(max(rows) if config.share_embeddings else rows.target, config.d_model)
        self.output: nn.Linear | nn.Embedding | None
        if config.output_layer == "linear":
            self.output, self.output_scale = nn.Linear(config.d_model, rows.target), 1.0
        else:
            # An untied output layer starts and is scaled like a tied one, so that tying is the only difference.
            self.output = None if config.tie_embeddings else nn.Embedding(rows.target, config.d_model)
            self.output_scale = config.d_model**-0.5
        self.source_table = None if config.share_embeddings else nn.Embedding(rows.source, config.d_model)
        self._target_rows = rows.target
        self._is_always_output = self.output is None and config.family.generates
        self.is_compiled = False

    def forward(self, tokens_N: Tensor) -> Tensor:
        return self._look_up(self.table, tokens_N)

    def of_source(self, tokens_M: Tensor) -> Tensor:
        return self._look_up(self.source_table or self.table, tokens_M)

    def logits(self, hidden_ND: Tensor) -> Tensor:
        return linear(hidden_ND * self.output_scale, self._output_VD, self._bias_V)

    def loss(self, hidden_ND: Tensor, labels_N: Tensor, z_loss: float) -> tuple[Tensor, Tensor]:
        scaled_ND, may_compile = hidden_ND * self.output_scale, self.is_compiled and self.training
        return cross_entropy(scaled_ND, self._output_VD, labels_N, z_loss, self._bias_V, may_compile)

    def _look_up(self, table: nn.Embedding, tokens_N: Tensor) -> Tensor:
        # The output layer gives the whole table a gradient. A sparse one is added to that, with no table of zeros.
        if table is self.table and self._is_always_output and tokens_N.is_cpu and len(table.weight) >= SPARSE_FROM_ROWS:
            return F.embedding(tokens_N, table.weight, sparse=True)
        return table(tokens_N)

    @property
    def _output_VD(self) -> Tensor:
        weight = (self.output or self.table).weight
        return weight[: self._target_rows] if len(weight) > self._target_rows else weight

    @property
    def _bias_V(self) -> Tensor | None:
        return self.output.bias if isinstance(self.output, nn.Linear) else None

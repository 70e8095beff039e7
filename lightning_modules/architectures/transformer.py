"""What the transformer families share: one output layer, a fast loss through it, and adapters."""

from abc import abstractmethod
from typing import Any

from torch import Tensor

from lightning_modules.architectures.architecture import Architecture, Batch
from lightning_modules.architectures.config import ModelConfig
from lightning_modules.transformer.embedding import TokenEmbedding
from lightning_modules.transformer.feed_forward import Adapter, FeedForward
from lightning_modules.vocabulary import Rows


class Transformer(Architecture):
    def __init__(self, config: ModelConfig, rows: Rows) -> None:
        super().__init__(config)
        self.embedding = TokenEmbedding(config, rows)

    @abstractmethod
    def hidden_states(self, batch: Any) -> Tensor:
        """What the output layer reads, for each of `batch.labels_N`."""

    def add_adapters(self, size: int) -> None:
        for feed_forward in [module for module in self.modules() if isinstance(module, FeedForward)]:
            feed_forward.adapter = Adapter(self.config.d_model, size, self.config.dropout)

    def forward(self, batch: Batch) -> Tensor:
        return self.embedding.logits(self.hidden_states(batch))

    def loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.embedding.loss(self.hidden_states(batch), batch.labels_N, self.config.z_loss)

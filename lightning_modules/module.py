"""The LightningModule that trains any architecture on any source of pairs."""

from collections.abc import Sequence

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from lightning_modules.architectures.config import ModelConfig
from lightning_modules.data.data_module import MicroBatch
from lightning_modules.optimizers.building import build_optimizer
from lightning_modules.optimizers.config import OptimizerConfig
from lightning_modules.prediction import greedy
from lightning_modules.seeding import Stream, torch_seed
from lightning_modules.vocabulary import Tokens, embedding_rows


class Seq2SeqModule(LightningModule):
    """Train it with `Seq2SeqData`. `steps` is the length of the learning-rate schedule; `seed` draws the weights."""

    def __init__(
        self, model: ModelConfig, vocabulary_size: int, optimizer: OptimizerConfig, *, steps: int, seed: int = 0
    ) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(torch_seed(seed, Stream.WEIGHTS))
            self.model = model.build(embedding_rows(vocabulary_size))
        self._vocabulary_size, self._optimizer_config, self._steps = vocabulary_size, optimizer, steps

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return build_optimizer(self.model, self._optimizer_config)

    def training_step(self, micro_batch: MicroBatch) -> dict[str, Tensor]:
        """`nll` is this part's share of the step's mean: add it up over ranks and accumulation steps."""
        factor = self._optimizer_config.rate_factor(micro_batch.step + 1, self._steps)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = group["peak_lr"] * factor
        self._generator().manual_seed(micro_batch.dropout_seed)
        loss, nll = self.model.loss(micro_batch.batch)
        # DDP and Lightning average over the parts, but the weights already make their sum the mean.
        parts = self.trainer.world_size * self.trainer.accumulate_grad_batches
        return {"loss": loss * (micro_batch.weight * parts), "nll": nll * micro_batch.weight}

    def generate(self, inputs: Sequence[Tokens], max_length: int = 128) -> list[list[int]]:
        """Greedy outputs, with dropout off."""
        return greedy(self.model, inputs, max_length, self._vocabulary_size)

    def _generator(self) -> torch.Generator:
        on_gpu = self.device.type == "cuda"
        return torch.cuda.default_generators[self.device.index] if on_gpu else torch.default_generator

"""The LightningModule that trains any architecture on any source of pairs."""

from collections.abc import Mapping, Sequence

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from lightning_modules.config.checks import OneOf, Range, SettingError, Share
from lightning_modules.config.model import METHODS, ModelConfig
from lightning_modules.config.optimizer import OptimizerConfig
from lightning_modules.data.data_module import MicroBatch
from lightning_modules.decoding.search import greedy
from lightning_modules.finetuning import methods
from lightning_modules.finetuning.scheduled_sampling import with_sampled_inputs
from lightning_modules.heads import Head
from lightning_modules.optimizers.roles import Roles
from lightning_modules.seeding import Stream, torch_seed
from lightning_modules.vocabulary import Tokens


class Seq2SeqModule(LightningModule):
    """Train it with `Seq2SeqData`. `steps` is the length of the learning-rate schedule; `seed` draws the weights.

    `method` says which weights train: "full" all of them; "adapters" the layer norms and new sub-layers of width
    `adapter_size`; "gradual_unfreezing" the embeddings and more and more layers, from the top, over `steps`;
    "lora" an update of rank `lora_rank` to each matrix of the layers, which is scaled by `lora_alpha` / `lora_rank`.
    With `lora_modules`, only the matrices whose names end in one of those get an update.

    `source_vocabulary_size` is for inputs that have a tokenizer of their own. With `scheduled_sampling`, the share of
    the decoder's inputs that it drew itself rises evenly from 0 to that number over `steps`.

    With `compiled_shapes`, our own Transformers train through `torch.compile`, on batches that are padded to a few
    sizes: "static" in small steps, which suits a corpus, and "dynamic" in wide ones, which suits uneven examples.
    """

    def __init__(
        self,
        model: ModelConfig,
        vocabulary_size: int,
        optimizer: OptimizerConfig,
        *,
        steps: int,
        seed: int = 0,
        method: str = "full",
        adapter_size: int | None = None,
        source_vocabulary_size: int | None = None,
        scheduled_sampling: float = 0.0,
        lora_rank: int = 8,
        lora_alpha: float = 16.0,
        heads: Sequence[Head] = (),
        checkpoint_activations: bool = False,
        compiled_shapes: str | None = None,
        lora_modules: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        self.method, self.adapter_size, self.scheduled_sampling = method, adapter_size, scheduled_sampling
        OneOf(METHODS).require("method", method)
        model.require_method(method)
        Share(allow_zero=True, allow_one=True).require("scheduled_sampling", scheduled_sampling)
        Range(1).require("adapter_size", adapter_size)
        if (method == "adapters") != (adapter_size is not None):
            message = 'method "adapters" and adapter_size go together. Set both or neither.'
            raise SettingError(message, "method", "adapter_size")
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(torch_seed(seed, Stream.WEIGHTS))
            self.model = model.build(model.rows(vocabulary_size, source_vocabulary_size), adapter_size, heads)
            if method == "lora":
                methods.add_lora(self.model, lora_rank, lora_alpha, lora_modules)
                methods.freeze_all_but_lora(self.model)
        if method == "adapters":
            methods.freeze_all_but_adapters_and_norms(self.model)
        if checkpoint_activations:
            self.model.checkpoint_activations()
        self.compile_layers(compiled_shapes)
        self._vocabulary_size, self._optimizer_config, self._steps = vocabulary_size, optimizer, steps
        self._step = 0

    def start_from(self, state_dict: Mapping[str, Tensor]) -> None:
        """Load the weights of another module's `model`. They must fit exactly, but may lack what a method adds."""
        methods.load_weights(self.model, state_dict)

    def compile_layers(self, shapes: str | None) -> None:
        """Afterwards `compiled_shapes` is None unless the model trains compiled."""
        if shapes is not None:
            OneOf(("static", "dynamic")).require("compiled_shapes", shapes)
        self.compiled_shapes = shapes if self.model.compile_layers(shapes) else None

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self._optimizer_config.build(Roles(self.model), bf16=self.trainer.precision.startswith("bf16"))

    def training_step(self, micro_batch: MicroBatch) -> dict[str, Tensor]:
        """`nll` is this part's share of the step's mean: add it up over ranks and accumulation steps."""
        self._step = micro_batch.step
        factor = self._optimizer_config.rate_factor(micro_batch.step + 1, self._steps)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = group["peak_lr"] * factor
        self._generator().manual_seed(micro_batch.dropout_seed)
        batch = micro_batch.batch
        if share := self.scheduled_sampling * min(1, micro_batch.step / max(self._steps - 1, 1)):
            batch = with_sampled_inputs(self.model, batch, share, self._vocabulary_size)
        loss, nll = self.model.loss(batch)
        # DDP and Lightning average over the parts, but the weights already make their sum the mean.
        parts = self.trainer.world_size * self.trainer.accumulate_grad_batches
        return {"loss": loss * (micro_batch.weight * parts), "nll": nll * micro_batch.weight}

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        # DDP fixes at its start which weights get gradients, so the frozen ones lose theirs afterwards. An optimizer
        # skips a weight that has none, decay and momentum included.
        if self.method == "gradual_unfreezing":
            for parameter in methods.still_frozen(self.model, self._step, self._steps):
                parameter.grad = None
        # The gradient is by now summed over all ranks and parts, so the clipping does not depend on their number.
        if self._optimizer_config.clip:
            torch.nn.utils.clip_grad_norm_(self.parameters(), self._optimizer_config.clip)

    def generate(self, inputs: Sequence[Tokens], max_length: int = 128) -> list[list[int]]:
        """Greedy outputs, with dropout off."""
        return greedy(self.model, inputs, max_length, self._vocabulary_size)

    def _generator(self) -> torch.Generator:
        on_gpu = self.device.type == "cuda"
        return torch.cuda.default_generators[self.device.index] if on_gpu else torch.default_generator

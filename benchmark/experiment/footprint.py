"""An estimate of the memory that a step needs, made without building the model."""

from dataclasses import dataclass

from lightning_modules.architectures.config import ModelConfig
from lightning_modules.vocabulary import Rows

# The weights, their gradients, and two moments of the optimizer, in fp32.
TRAINING_BYTES_PER_PARAMETER = 16
# The weights, and a copy while they are loaded or saved.
FROZEN_BYTES_PER_PARAMETER = 8
USABLE_SHARE = 0.8


@dataclass(frozen=True)
class Footprint:
    parameters: int
    example_bytes: int
    """Activations that one example of full length keeps for the backward pass."""
    batch_size: int
    trains_all: bool = True

    @classmethod
    def of(
        cls,
        model: ModelConfig,
        rows: int | Rows,
        length: int,
        batch_size: int,
        adapter_size: int | None = None,
        recomputes: bool = False,
    ) -> "Footprint":
        """`length` is that of the inputs and targets together."""
        depth = max(model.encoder_depth, model.decoder_depth)
        # A gate keeps its input, its output and the other factor besides.
        feed_forward = (5 if model.is_gated else 2) * model.d_ff
        keys = min(length, 3 * model.local_radius) if model.local_radius and model.encoder_depth else length
        layer = 10 * model.d_model + 4 * model.attention_width + feed_forward + model.heads * keys
        if adapter_size:
            layer += 3 * model.d_model + 2 * adapter_size
        numbers_per_token = (depth * model.d_model + layer if recomputes else depth * layer) + Rows.of(rows).target // 2
        if model.family.is_recurrent:
            # Additive attention keeps a vector for each pair of a source and a target token.
            in_attention = model.family.attends * (model.d_model if model.attention == "additive" else 1) * length // 2
            in_output = Rows.of(rows).target * (2 if model.family.copies else 1) // 2
            numbers_per_token = depth * 24 * model.d_model + in_attention + in_output
        return cls(model.parameter_count(rows, adapter_size), 4 * length * numbers_per_token, batch_size)

    @property
    def model_bytes(self) -> int:
        return (TRAINING_BYTES_PER_PARAMETER if self.trains_all else FROZEN_BYTES_PER_PARAMETER) * self.parameters

    @property
    def total_bytes(self) -> int:
        return self.model_bytes + self.batch_size * self.example_bytes

    def examples_that_fit(self, memory: float) -> int:
        return max(1, int((USABLE_SHARE * memory - self.model_bytes) // self.example_bytes))

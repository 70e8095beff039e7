"""A model's settings, and the list of architectures. Imports no torch."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from lightning_modules.checks import SettingError, require_at_least, require_choice, require_share

if TYPE_CHECKING:
    from lightning_modules.architectures.architecture import Architecture

POSITION_BUCKETS = 32


class Family(NamedTuple):
    location: str
    has_encoder: bool


ARCHITECTURES = {
    "encoder_decoder": Family("encoder_decoder:EncoderDecoder", has_encoder=True),
    "decoder_only": Family("single_stack:DecoderOnly", has_encoder=False),
    "prefix_lm": Family("single_stack:PrefixLanguageModel", has_encoder=False),
}


@dataclass(frozen=True)
class ModelConfig:
    """The defaults are T5-base."""

    architecture: str = "encoder_decoder"
    """One of encoder_decoder, decoder_only, prefix_lm."""
    layers: int = 12
    """Layers in each stack."""
    encoder_layers: int | None = None
    """Replaces `layers` for the encoder."""
    decoder_layers: int | None = None
    """Replaces `layers` for the decoder, or for the only stack."""
    d_model: int = 768
    """Width of the model; a multiple of `heads`."""
    d_ff: int = 3072
    """Width of the feed-forward layers."""
    heads: int = 12
    """Attention heads."""
    dropout: float = 0.1
    """Dropout rate, in pre-training and fine-tuning."""
    share_stacks: bool = False
    """The encoder uses the decoder's weights, layer by layer."""
    tie_embeddings: bool = True
    """The output layer reuses the embedding."""
    z_loss: float = 1e-4
    """Weight of the squared log-normaliser in the training loss."""

    def __post_init__(self) -> None:
        require_choice(self, "architecture", ARCHITECTURES)
        require_at_least(self, 1, "layers", "encoder_layers", "decoder_layers", "d_model", "d_ff", "heads")
        require_at_least(self, 0, "z_loss")
        require_share(self, "dropout", allow_zero=True)
        if self.d_model % self.heads:
            raise SettingError(
                f"d_model {self.d_model} cannot be divided among {self.heads} heads. Make d_model a multiple of heads.",
                "d_model",
                "heads",
            )
        if self.share_stacks and not self.encoder_depth:
            raise SettingError(
                f"{self.architecture} has one stack, so there is nothing to share. Remove share_stacks.",
                "share_stacks",
                "architecture",
            )
        if self.share_stacks and self.encoder_depth != self.decoder_depth:
            raise SettingError(
                f"share_stacks needs stacks of equal depth, not {self.encoder_depth} and {self.decoder_depth}. "
                "Give both the same number of layers.",
                "share_stacks",
                "encoder_layers",
                "decoder_layers",
            )

    @property
    def encoder_depth(self) -> int:
        return (self.encoder_layers or self.layers) if ARCHITECTURES[self.architecture].has_encoder else 0

    @property
    def decoder_depth(self) -> int:
        return self.decoder_layers or self.layers

    def parameter_count(self, embedding_rows: int) -> int:
        """The size of the model, without building it."""
        attention = 4 * self.d_model**2 + self.d_model
        layer = attention + 2 * self.d_model * self.d_ff + self.d_model
        bias_and_norm = POSITION_BUCKETS * self.heads + self.d_model
        total = embedding_rows * self.d_model * (1 if self.tie_embeddings else 2)
        total += self.decoder_depth * layer + bias_and_norm
        if self.encoder_depth:
            total += self.decoder_depth * attention
            if not self.share_stacks:
                total += self.encoder_depth * layer + bias_and_norm
        return total

    def build(self, embedding_rows: int) -> "Architecture":
        family = resolve_name(f"{__package__}.{ARCHITECTURES[self.architecture].location}")
        return family(self, embedding_rows)

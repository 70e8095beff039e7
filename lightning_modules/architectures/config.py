"""A model's settings, and the list of architectures. Imports no torch."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from lightning_modules.checks import SettingError, require_at_least, require_choice, require_share

if TYPE_CHECKING:
    from lightning_modules.architectures.architecture import Architecture

POSITION_BUCKETS = 32
MAX_DISTANCE = 128
NORM_EPSILON = 1e-6

FEED_FORWARDS = ("relu", "geglu", "swiglu")
POSITIONS = ("relative", "rotary")
METHODS = ("full", "adapters", "gradual_unfreezing")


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
    """Width of the model; a multiple of `heads`, unless `head_width` is set."""
    d_ff: int = 3072
    """Width of the feed-forward layers."""
    heads: int = 12
    """Attention heads."""
    head_width: int | None = None
    """Width of each head. Unset, it is `d_model` / `heads`."""
    feed_forward: str = "relu"
    """One of relu, geglu, swiglu. The last two are gated: they have three matrices of width `d_ff`, not two."""
    positions: str = "relative"
    """One of relative (T5's learned bias), rotary."""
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
        require_at_least(self, 1, "head_width")
        require_choice(self, "feed_forward", FEED_FORWARDS)
        require_choice(self, "positions", POSITIONS)
        require_at_least(self, 0, "z_loss")
        require_share(self, "dropout", allow_zero=True)
        if self.attention_width % self.heads:
            raise SettingError(
                f"d_model {self.d_model} cannot be divided among {self.heads} heads. Make d_model a multiple of heads.",
                "d_model",
                "heads",
            )
        if self.positions == "rotary" and (width := self.attention_width // self.heads) % 2:
            raise SettingError(
                f"rotary positions turn pairs of numbers, but each head is {width} wide. Set an even head_width.",
                "positions",
                *(["head_width"] if self.head_width else ["d_model", "heads"]),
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

    @property
    def attention_width(self) -> int:
        """Of all heads together."""
        return self.heads * self.head_width if self.head_width else self.d_model

    @property
    def is_gated(self) -> bool:
        return self.feed_forward != "relu"

    def parameter_count(self, embedding_rows: int, adapter_size: int | None = None) -> int:
        """The size of the model, without building it."""
        attention = 4 * self.d_model * self.attention_width + self.d_model
        layer = attention + self._feed_forward_weights + self.d_model
        if adapter_size:
            layer += 2 * self.d_model * adapter_size + self.d_model
        bias_and_norm = (POSITION_BUCKETS * self.heads if self.positions == "relative" else 0) + self.d_model
        total = embedding_rows * self.d_model * (1 if self.tie_embeddings else 2)
        total += self.decoder_depth * layer + bias_and_norm
        if self.encoder_depth:
            total += self.decoder_depth * attention
            if not self.share_stacks:
                total += self.encoder_depth * layer + bias_and_norm
        return total

    def training_flops(
        self, embedding_rows: int, input_tokens: float, target_tokens: float, adapter_size: int | None = None
    ) -> float:
        """The matrix products of one example's forward and backward pass, at two operations a multiply-add.

        Both lengths include the end token, so empty inputs count as 1. Attention counts in full, masked or not.
        """
        if self.encoder_depth:
            stacks = [(self.encoder_depth, input_tokens), (self.decoder_depth, target_tokens)]
        else:  # empty inputs have no end token here
            stacks = [(self.decoder_depth, target_tokens + (input_tokens if input_tokens > 1 else 0))]
        projection = self.d_model * self.attention_width
        token_layers = sum(depth * tokens for depth, tokens in stacks)
        with_weights = token_layers * (4 * projection + self._feed_forward_weights)
        with_weights += target_tokens * embedding_rows * self.d_model
        query_key_pairs = sum(depth * tokens**2 for depth, tokens in stacks)
        if self.encoder_depth:
            with_weights += self.decoder_depth * 2 * projection * (input_tokens + target_tokens)
            query_key_pairs += self.decoder_depth * input_tokens * target_tokens
        in_attention = 2 * self.attention_width * query_key_pairs
        in_adapters = token_layers * 2 * self.d_model * (adapter_size or 0)
        # Going back, a product is repeated for each factor that needs a gradient. Frozen weights need none.
        return 2.0 * ((2 if adapter_size else 3) * with_weights + 3 * (in_attention + in_adapters))

    def build(self, embedding_rows: int, adapter_size: int | None = None) -> "Architecture":
        family = resolve_name(f"{__package__}.{ARCHITECTURES[self.architecture].location}")
        model = family(self, embedding_rows)
        if adapter_size:  # last, so that a seed draws the same other weights with and without them
            model.add_adapters(adapter_size)
        return model

    @property
    def _feed_forward_weights(self) -> int:
        return (3 if self.is_gated else 2) * self.d_model * self.d_ff

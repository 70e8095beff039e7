"""A model's settings, and the list of architectures. Imports no torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from lightning_modules.architectures import counts
from lightning_modules.checks import SettingError, require_at_least, require_choice, require_share
from lightning_modules.heads import Head
from lightning_modules.plugins import INTERNAL, Plugin
from lightning_modules.vocabulary import Rows, embedding_rows

if TYPE_CHECKING:
    from lightning_modules.architectures.architecture import Architecture

MAX_DISTANCE = 128
NORM_EPSILON = 1e-6

FEED_FORWARDS = ("relu", "geglu", "swiglu")
POSITIONS = ("relative", "rotary", "learned")
METHODS = ("full", "adapters", "gradual_unfreezing", "lora")
_OF_TRANSFORMERS = ("d_ff", "heads", "head_width", "feed_forward", "positions", "max_positions", "cross_attention")
_OF_ENCODERS = ("encoder_layers", "cross_attention", "local_radius")


class Family(NamedTuple):
    location: str
    has_encoder: bool = True
    generates: bool = True
    is_recurrent: bool = False
    attends: bool = True
    copies: bool = False


ARCHITECTURES = {
    "encoder_decoder": Family("encoder_decoder:EncoderDecoder"),
    "decoder_only": Family("single_stack:DecoderOnly", has_encoder=False),
    "prefix_lm": Family("single_stack:PrefixLanguageModel", has_encoder=False),
    "encoder_only": Family("encoder_only:EncoderOnly", generates=False),
    "lstm": Family("recurrent:ContextLSTM", is_recurrent=True, attends=False),
    "lstm_attention": Family("recurrent:AttentionLSTM", is_recurrent=True),
    "pointer_generator": Family("pointer_generator:PointerGenerator", is_recurrent=True, copies=True),
}


@dataclass(frozen=True)
class ModelConfig:
    """The defaults are T5-base."""

    architecture: str = "encoder_decoder"
    """One of encoder_decoder, decoder_only, prefix_lm, encoder_only, lstm, lstm_attention, pointer_generator."""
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
    """One of relative (T5's learned bias), rotary, learned (a vector for each position)."""
    dropout: float = 0.1
    """Dropout rate, in pre-training and fine-tuning."""
    share_stacks: bool = False
    """The encoder uses the decoder's weights, layer by layer."""
    tie_embeddings: bool = True
    """The output layer reuses the embedding."""
    z_loss: float = 1e-4
    """Weight of the squared log-normaliser in the training loss."""
    output_layer: str = "scaled"
    """`scaled` is T5's, which is like an embedding. `linear` is torch's, with a bias, and cannot be tied."""
    share_embeddings: bool = True
    """Sources and targets index one table, even if they have different tokenizers."""
    max_positions: int = 512
    """Learned positions. Later tokens share the last one."""
    cross_attention: str = "all"
    """The encoder positions that a Transformer's decoder sees: `all`, or only the `first`."""
    attention: str = "additive"
    """How a recurrent decoder scores the source: `additive` or `dot`."""
    coverage: float = 0.0
    """Weight of the coverage loss. Above 0, additive attention also sees where it has been."""
    local_radius: int | None = None
    """A token of the encoder attends only to those this near. Unset: to all."""
    adapters: int | None = None
    """The inner width of adapters that the model has in every stage, as an exported one may."""
    plugin: Plugin | None = field(default=None, metadata=INTERNAL)
    init: str = "t5"
    """The starting weights: `t5`, or `mimetic`, whose attention starts local and matches tokens."""

    def __post_init__(self) -> None:
        if self.plugin:
            object.__setattr__(self, "plugin", Plugin.of(self.plugin))
        else:
            require_choice(self, "architecture", ARCHITECTURES)
        require_at_least(self, 1, "layers", "encoder_layers", "decoder_layers", "d_model", "d_ff", "heads")
        require_at_least(self, 1, "head_width", "max_positions", "local_radius", "adapters")
        require_choice(self, "output_layer", ("scaled", "linear"))
        require_choice(self, "cross_attention", ("all", "first"))
        require_choice(self, "attention", ("additive", "dot"))
        require_choice(self, "feed_forward", FEED_FORWARDS)
        require_choice(self, "positions", POSITIONS)
        require_choice(self, "init", ("t5", "mimetic"))
        require_at_least(self, 0, "z_loss", "coverage")
        require_share(self, "dropout", allow_zero=True)
        if self.output_layer == "linear" and self.tie_embeddings:
            message = "a linear output layer has weights of its own. Set tie_embeddings: false."
            raise SettingError(message, "output_layer", "tie_embeddings")
        if not self.share_embeddings and not self.has_two_stacks:
            message = f"{self.architecture} has one stack, which reads one table. Remove share_embeddings."
            raise SettingError(message, "share_embeddings", "architecture")
        if self.family.is_recurrent:
            self._check_recurrent()
        elif not self.plugin:
            self._check_transformer()

    def _check_recurrent(self) -> None:
        if self.share_stacks:
            message = f"the encoder of {self.architecture} reads both ways, so it cannot share. Remove share_stacks."
            raise SettingError(message, "share_stacks", "architecture")
        if self.coverage and self.attention == "dot" and self.family.attends:
            raise SettingError("coverage needs additive attention. Remove one of them.", "coverage", "attention")

    def _check_transformer(self) -> None:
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
        if self.share_stacks and not self.has_two_stacks:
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
    def family(self) -> Family:
        return Family("") if self.plugin else ARCHITECTURES[self.architecture]

    @property
    def ignored(self) -> tuple[str, ...]:
        """The settings that this architecture has no use for."""
        of_recurrent = ("attention", "coverage")
        if self.plugin:
            return ()
        if self.family.is_recurrent:
            return (*_OF_TRANSFORMERS, "local_radius", "adapters", "init") + (
                () if self.family.attends else of_recurrent
            )
        if not self.family.generates:
            return (*of_recurrent, "decoder_layers", "cross_attention")
        return of_recurrent + (() if self.family.has_encoder else _OF_ENCODERS)

    @property
    def location(self) -> str:
        return f"architectures.{self.family.location}"

    @property
    def has_two_stacks(self) -> bool:
        return self.family.has_encoder and self.family.generates

    @property
    def encoder_depth(self) -> int:
        return (self.encoder_layers or self.layers) if self.family.has_encoder else 0

    @property
    def decoder_depth(self) -> int:
        return (self.decoder_layers or self.layers) if self.family.generates else 0

    @property
    def attention_width(self) -> int:
        """Of all heads together."""
        return self.heads * self.head_width if self.head_width else self.d_model

    @property
    def is_gated(self) -> bool:
        return self.feed_forward != "relu"

    def rows(self, vocabulary_size: int, source_vocabulary_size: int | None = None) -> Rows:
        """A Transformer rounds them up, as T5 does. A recurrent model has no spare rows, so copied words can follow."""
        sizes = Rows(source_vocabulary_size or vocabulary_size, vocabulary_size)
        return sizes if self.family.is_recurrent else Rows(*map(embedding_rows, sizes))

    def parameter_count(self, rows: int | Rows, adapter_size: int | None = None) -> int:
        """The size of the model, without building it."""
        if self.plugin:
            import torch

            try:
                with torch.device("meta"):
                    own = self.plugin.build(self, max(Rows.of(rows)))
            except (NotImplementedError, RuntimeError):  # a constructor that reads its tensors
                own = self.plugin.build(self, max(Rows.of(rows)))
            return sum(each.numel() for each in own.parameters())
        in_embeddings = counts.embedding_parameters(self, Rows.of(rows))
        if self.family.is_recurrent:
            return in_embeddings + counts.recurrent_parameters(self)
        return in_embeddings + counts.transformer_parameters(self, adapter_size or self.adapters)

    def training_flops(
        self,
        rows: int | Rows,
        input_tokens: float,
        target_tokens: float,
        adapter_size: int | None = None,
        lora_rank: int | None = None,
    ) -> float:
        """The matrix products of one example's forward and backward pass, at two operations a multiply-add.

        Both lengths include the end token, so empty inputs count as 1. Attention counts in full, masked or not.
        The targets of an encoder-only model are the words that it predicts; its heads are too small to count.
        """
        if self.family.is_recurrent:
            return counts.recurrent_flops(self, Rows.of(rows), input_tokens, target_tokens)
        return counts.transformer_flops(self, Rows.of(rows), input_tokens, target_tokens, adapter_size, lora_rank)

    def require_method(self, method: str) -> None:
        if (self.family.is_recurrent or self.plugin) and method != "full":
            message = f"the method {method} needs a Transformer's layers, which {self.architecture} lacks. Use full."
            raise SettingError(message, "finetune.method", "model.architecture")

    def build(self, rows: int | Rows, adapter_size: int | None = None, heads: Sequence[Head] = ()) -> "Architecture":
        if self.plugin:
            own = self.plugin.build(self, max(Rows.of(rows)))
            own.check()
            return own
        model = resolve_name(f"lightning_modules.{self.location}")(self, Rows.of(rows))
        if self.init == "mimetic" and not self.family.is_recurrent:
            model.start_mimetic()
        if not self.family.generates:
            model.add_heads(heads)
        if adapter_size:
            self.require_method("adapters")
        # Last, so that a seed draws the same other weights with and without them.
        if (size := adapter_size or self.adapters) and not self.family.is_recurrent:
            model.add_adapters(size)
        return model

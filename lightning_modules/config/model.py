"""A model's settings, the tables of architectures and blocks, and a model's size and cost without building it.

A row of a table names its class, which is imported on first use.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, get_args

from lightning_modules.config.checks import Count, NonNegative, OneOf, SettingError, Share, check
from lightning_modules.config.plugins import INTERNAL, Plugin
from lightning_modules.vocabulary import Rows, embedding_rows

if TYPE_CHECKING:
    from lightning_modules.architectures.architecture import Architecture
    from lightning_modules.heads import Head

POSITION_BUCKETS = 32
MAX_DISTANCE = 128
NORM_EPSILON = 1e-6

Method = Literal["full", "adapters", "gradual_unfreezing", "lora"]
METHODS = get_args(Method)
_OF_TRANSFORMERS = ("d_ff", "heads", "head_width", "feed_forward", "positions", "max_positions", "cross_attention")
_OF_NORMS = ("norm", "norm_position", "qk_norm")
_NOT_OF_RECURRENT = (*_OF_TRANSFORMERS, *_OF_NORMS, "kv_heads", "local_radius", "adapters", "init")
_OF_ENCODERS = ("encoder_layers", "cross_attention", "local_radius")


class ArchitectureKind(NamedTuple):
    location: str
    """Its class, under `architectures`."""
    has_encoder: bool = True
    generates: bool = True
    is_recurrent: bool = False
    attends: bool = True
    copies: bool = False


ARCHITECTURES = {
    "encoder_decoder": ArchitectureKind("transformer:EncoderDecoder"),
    "decoder_only": ArchitectureKind("transformer:DecoderOnly", has_encoder=False),
    "prefix_lm": ArchitectureKind("transformer:PrefixLanguageModel", has_encoder=False),
    "encoder_only": ArchitectureKind("encoder:EncoderOnly", generates=False),
    "lstm": ArchitectureKind("recurrent.models:ContextLSTM", is_recurrent=True, attends=False),
    "lstm_attention": ArchitectureKind("recurrent.models:AttentionLSTM", is_recurrent=True),
    "pointer_generator": ArchitectureKind("recurrent.models:PointerGenerator", is_recurrent=True, copies=True),
}


class FeedForwardKind(NamedTuple):
    location: str
    """Its subclass of `FeedForward`, under `transformer.blocks`."""
    is_gated: bool
    """It has three matrices of width `d_ff`, not two."""


FEED_FORWARDS = {
    "relu": FeedForwardKind("feed_forward:ReLU", is_gated=False),
    "squared_relu": FeedForwardKind("feed_forward:SquaredReLU", is_gated=False),
    "geglu": FeedForwardKind("feed_forward:GeGLU", is_gated=True),
    "swiglu": FeedForwardKind("feed_forward:SwiGLU", is_gated=True),
}


class PositionsKind(NamedTuple):
    location: str
    """Its subclass of `Positions`, under `transformer.blocks`."""
    parameters: Callable[["ModelConfig"], int]
    """In each stack."""


POSITIONS = {
    "relative": PositionsKind("positions:RelativePositions", lambda model: POSITION_BUCKETS * model.heads),
    "rotary": PositionsKind("positions:RotaryPositions", lambda model: 0),
    "learned": PositionsKind("positions:LearnedPositions", lambda model: model.max_positions * model.d_model),
}


@dataclass(frozen=True)
class ModelConfig:
    """The defaults are T5-base."""

    architecture: Annotated[str, OneOf(ARCHITECTURES)] = "encoder_decoder"
    """One of encoder_decoder, decoder_only, prefix_lm, encoder_only, lstm, lstm_attention, pointer_generator."""
    layers: Count = 12
    """Layers in each stack."""
    encoder_layers: Count | None = None
    """Replaces `layers` for the encoder."""
    decoder_layers: Count | None = None
    """Replaces `layers` for the decoder, or for the only stack."""
    d_model: Count = 768
    """Width of the model; a multiple of `heads`, unless `head_width` is set."""
    d_ff: Count = 3072
    """Width of the feed-forward layers."""
    heads: Count = 12
    """Attention heads."""
    head_width: Count | None = None
    """Width of each head. Unset, it is `d_model` / `heads`."""
    feed_forward: Annotated[str, OneOf(FEED_FORWARDS)] = "relu"
    """One of relu, squared_relu, geglu, swiglu. The last two are gated, with three matrices of width `d_ff`."""
    positions: Annotated[str, OneOf(POSITIONS)] = "relative"
    """One of relative (T5's learned bias), rotary, learned (a vector for each position)."""
    dropout: Annotated[float, Share(allow_zero=True)] = 0.1
    """Dropout rate, in pre-training and fine-tuning."""
    share_stacks: bool = False
    """The encoder uses the decoder's weights, layer by layer."""
    tie_embeddings: bool = True
    """The output layer reuses the embedding."""
    z_loss: NonNegative = 1e-4
    """Weight of the squared log-normaliser in the training loss."""
    output_layer: Literal["scaled", "linear"] = "scaled"
    """`scaled` is T5's, which is like an embedding. `linear` is torch's, with a bias, and cannot be tied."""
    share_embeddings: bool = True
    """Sources and targets index one table, even if they have different tokenizers."""
    max_positions: Count = 512
    """Learned positions. Later tokens share the last one."""
    cross_attention: Literal["all", "first"] = "all"
    """The encoder positions that a Transformer's decoder sees: `all`, or only the `first`."""
    attention: Literal["additive", "dot"] = "additive"
    """How a recurrent decoder scores the source: `additive` or `dot`."""
    coverage: NonNegative = 0.0
    """Weight of the coverage loss. Above 0, additive attention also sees where it has been."""
    local_radius: Count | None = None
    """A token of the encoder attends only to those this near. Unset: to all."""
    adapters: Count | None = None
    """The inner width of adapters that the model has in every stage, as an exported one may."""
    plugin: Plugin | None = field(default=None, metadata=INTERNAL)
    init: Literal["t5", "mimetic"] = "t5"
    """The starting weights: `t5`, or `mimetic`, whose attention starts local and matches tokens."""
    kv_heads: Count | None = None
    """Heads of keys and values, each shared by a group of query heads; a divisor of `heads`. Unset, it is `heads`."""
    qk_norm: bool = False
    """Each head's queries and keys go through an RMS norm, before any rotation."""
    norm: Literal["rms", "layer"] = "rms"
    """`rms`, or `layer`, which also subtracts the mean. Neither has a bias."""
    norm_position: Literal["pre", "post"] = "pre"
    """`pre` normalises each sub-layer's input and the stack's output, and `post` each residual sum."""

    def __post_init__(self) -> None:
        if self.plugin:
            object.__setattr__(self, "plugin", Plugin.of(self.plugin))
        check(self, skip="architecture" if self.plugin else None)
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
            message = f"d_model {self.d_model} cannot be divided among {self.heads} heads."
            raise SettingError(f"{message} Make d_model a multiple of heads.", "d_model", "heads")
        if self.heads % self.key_value_heads:
            message = f"{self.heads} heads cannot be divided among {self.kv_heads} kv_heads."
            raise SettingError(f"{message} Make kv_heads a divisor of heads.", "kv_heads", "heads")
        if self.positions == "rotary" and (width := self.attention_width // self.heads) % 2:
            message = f"rotary positions turn pairs of numbers, but each head is {width} wide. Set an even head_width."
            raise SettingError(message, "positions", *(["head_width"] if self.head_width else ["d_model", "heads"]))
        if self.share_stacks and not self.has_two_stacks:
            message = f"{self.architecture} has one stack, so there is nothing to share. Remove share_stacks."
            raise SettingError(message, "share_stacks", "architecture")
        if self.share_stacks and self.encoder_depth != self.decoder_depth:
            message = f"share_stacks needs stacks of equal depth, not {self.encoder_depth} and {self.decoder_depth}."
            keys = ("share_stacks", "encoder_layers", "decoder_layers")
            raise SettingError(f"{message} Give both the same number of layers.", *keys)

    @property
    def family(self) -> ArchitectureKind:
        return ArchitectureKind("") if self.plugin else ARCHITECTURES[self.architecture]

    @property
    def ignored(self) -> tuple[str, ...]:
        """The settings that this architecture has no use for."""
        of_recurrent = ("attention", "coverage")
        if self.plugin:
            return ()
        if self.family.is_recurrent:
            return _NOT_OF_RECURRENT + (() if self.family.attends else of_recurrent)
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
    def key_value_heads(self) -> int:
        return self.kv_heads or self.heads

    @property
    def key_value_width(self) -> int:
        """Of the keys of all heads together, and likewise of the values."""
        return self.attention_width * self.key_value_heads // self.heads

    @property
    def is_gated(self) -> bool:
        return FEED_FORWARDS[self.feed_forward].is_gated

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
        rows = Rows.of(rows)
        tables, output = max(rows) if self.share_embeddings else sum(rows), 0 if self.tie_embeddings else rows.target
        in_embeddings = (tables + output) * self.d_model + (output if self.output_layer == "linear" else 0)
        if self.family.is_recurrent:
            return in_embeddings + _recurrent_parameters(self)
        return in_embeddings + transformer_parameters(self, adapter_size or self.adapters)

    def lora_share(self, rows: int | Rows, modules: Sequence[str]) -> float:
        """The size of LoRA's updates to these matrices, against that on all. An unknown one is a SettingError."""
        import torch

        with torch.device("meta"):
            model = self.build(rows)
        chosen, everything = (model.lora_matrices(each).values() for each in (modules, None))
        return sum(sum(each.weight.shape) for each in chosen) / sum(sum(each.weight.shape) for each in everything)

    def training_flops(
        self,
        rows: int | Rows,
        input_tokens: float,
        target_tokens: float,
        adapter_size: int | None = None,
        lora_rank: float | None = None,
    ) -> float:
        """The matrix products of one example's forward and backward pass, at two operations a multiply-add.

        Both lengths include the end token, so empty inputs count as 1. Attention counts in full, masked or not.
        The targets of an encoder-only model are the words that it predicts; its heads are too small to count.
        """
        if self.plugin:
            count = resolve_name("lightning_modules.architectures.flops:counted_flops")
            return count(self, max(Rows.of(rows)), input_tokens, target_tokens)
        in_output = target_tokens * Rows.of(rows).target * self.d_model
        if self.family.is_recurrent:
            in_attention = 3 * self.d_model * input_tokens * target_tokens * self.family.attends
            return 6.0 * (_recurrent_products(self, input_tokens, target_tokens) + in_attention + in_output)
        if self.encoder_depth:
            stacks = [(self.encoder_depth, input_tokens), (self.decoder_depth, target_tokens)]
        else:  # empty inputs have no end token here
            stacks = [(self.decoder_depth, target_tokens + (input_tokens if input_tokens > 1 else 0))]
        token_layers = sum(depth * tokens for depth, tokens in stacks)
        # Tokens pass two matrices on the queries' side, the query's and the output's, and two on the keys' side.
        crossing_depth = self.decoder_depth * bool(self.encoder_depth)
        as_queries = 2 * (token_layers + crossing_depth * target_tokens)
        as_keys = 2 * (token_layers + crossing_depth * input_tokens)
        with_weights = self.d_model * (as_queries * self.attention_width + as_keys * self.key_value_width)
        with_weights += token_layers * _feed_forward_weights(self) + in_output
        query_key_pairs = sum(depth * tokens**2 for depth, tokens in stacks)
        if self.encoder_depth:
            query_key_pairs += self.decoder_depth * input_tokens * target_tokens
            if (radius := self.local_radius) and input_tokens > 3 * radius:
                query_key_pairs -= self.encoder_depth * input_tokens * (input_tokens - 3 * radius)
        in_attention = 2 * self.attention_width * query_key_pairs
        in_additions = token_layers * 2 * self.d_model * (adapter_size or self.adapters or 0)
        in_additions += (lora_rank or 0) * (
            as_queries * (self.d_model + self.attention_width)
            + as_keys * (self.d_model + self.key_value_width)
            + token_layers * (2 + self.is_gated) * (self.d_model + self.d_ff)
        )
        # Going back, a product is repeated for each factor that needs a gradient. Frozen weights need none.
        return 2.0 * ((2 if adapter_size or lora_rank else 3) * with_weights + 3 * (in_attention + in_additions))

    def require_method(self, method: str) -> None:
        if (self.family.is_recurrent or self.plugin) and method != "full":
            message = f"the method {method} needs a Transformer's layers, which {self.architecture} lacks. Use full."
            raise SettingError(message, "finetune.method", "model.architecture")

    def build(self, rows: int | Rows, adapter_size: int | None = None, heads: Sequence["Head"] = ()) -> "Architecture":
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


def transformer_parameters(model: ModelConfig, adapter_size: int | None) -> int:
    attention = 2 * model.d_model * (model.attention_width + model.key_value_width) + model.d_model
    if model.qk_norm:
        attention += 2 * (model.attention_width // model.heads)
    layer = attention + _feed_forward_weights(model) + model.d_model
    if adapter_size:
        layer += 2 * model.d_model * adapter_size + model.d_model
    positions_and_norm = POSITIONS[model.positions].parameters(model) + model.d_model * (model.norm_position == "pre")
    total = model.decoder_depth * layer + positions_and_norm * model.family.generates
    if model.encoder_depth:
        total += model.decoder_depth * attention
        if not model.share_stacks:
            total += model.encoder_depth * layer + positions_and_norm
    return total


def _recurrent_parameters(model: ModelConfig) -> int:
    """Each of an LSTM's four gates has two biases in torch."""
    width, lstms = model.d_model, 2 * model.encoder_depth + model.decoder_depth
    vectors = 8 * lstms + 2 * model.decoder_depth
    if model.family.attends:
        vectors += 1 + 2 * (model.attention == "additive") + bool(model.coverage)
    return round(_recurrent_products(model, 1, 1)) + vectors * width + model.family.copies


def _recurrent_products(model: ModelConfig, input_tokens: float, target_tokens: float) -> float:
    """Multiply-adds with the weights between the embeddings and the output layer. One token a side uses each once."""
    for_source, for_target = 16 + 24 * (model.encoder_depth - 1), 8 * model.decoder_depth
    if model.family.attends:
        for_source += 2
        for_target += 3 + (model.attention == "additive")
    squares = for_source * input_tokens + for_target * target_tokens + 4 * model.decoder_depth
    return squares * model.d_model**2 + 4 * model.d_model * target_tokens * model.family.copies


def _feed_forward_weights(model: ModelConfig) -> int:
    return (3 if model.is_gated else 2) * model.d_model * model.d_ff

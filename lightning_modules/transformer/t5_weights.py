"""The weights of transformers' original T5, in our stack."""

from typing import TYPE_CHECKING

from lightning_modules.architectures.config import ModelConfig
from lightning_modules.architectures.encoder_decoder import EncoderDecoder

if TYPE_CHECKING:
    from transformers import T5ForConditionalGeneration

_ATTENTION = {"query": "q", "key": "k", "value": "v", "output": "o"}
_FEED_FORWARD = {"widen": "wi", "narrow": "wo"}


def from_t5(t5: "T5ForConditionalGeneration") -> EncoderDecoder:
    theirs, weights = t5.config, t5.state_dict()
    if theirs.feed_forward_proj != "relu" or theirs.d_kv * theirs.num_heads != theirs.d_model:
        raise ValueError("only the original T5 layout is supported: ReLU, and heads that together span d_model")
    config = ModelConfig(
        encoder_layers=theirs.num_layers,
        decoder_layers=theirs.num_decoder_layers,
        d_model=theirs.d_model,
        d_ff=theirs.d_ff,
        heads=theirs.num_heads,
        dropout=theirs.dropout_rate,
    )
    model = EncoderDecoder(config, theirs.vocab_size)
    model.load_state_dict({name: weights[_their_name(name)] for name in model.state_dict()})
    return model


def _their_name(name: str) -> str:
    match name.split("."):
        case ["embedding", *_]:
            return "shared.weight"
        case [stack, "positions", *_]:
            return f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
        case [stack, "norm", _]:
            return f"{stack}.final_layer_norm.weight"
        case [stack, kind, layer, part, _]:
            index, module, parts = {
                "self_attention": (0, "SelfAttention", _ATTENTION),
                "cross_attention": (1, "EncDecAttention", _ATTENTION),
                "feed_forward": (2 if stack == "decoder" else 1, "DenseReluDense", _FEED_FORWARD),
            }[kind]
            leaf = "layer_norm" if part == "norm" else f"{module}.{parts[part]}"
            return f"{stack}.block.{layer}.layer.{index}.{leaf}.weight"
    raise KeyError(name)

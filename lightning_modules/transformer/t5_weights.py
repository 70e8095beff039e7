"""The weights of transformers' T5, T5 1.1, FLAN-T5, mT5 or ByT5, in our stack."""

from typing import TYPE_CHECKING

from lightning_modules.architectures.config import ModelConfig
from lightning_modules.architectures.encoder_decoder import EncoderDecoder
from lightning_modules.architectures.t5_config import read_t5_config
from lightning_modules.vocabulary import Rows

if TYPE_CHECKING:
    from transformers import T5ForConditionalGeneration

_ATTENTION = {"query": "q", "key": "k", "value": "v", "output": "o"}
_FEED_FORWARD = {"widen": "wi", "narrow": "wo"}
_GATED_FEED_FORWARD = {"gate": "wi_0", "widen": "wi_1", "narrow": "wo"}


def from_t5(t5: "T5ForConditionalGeneration") -> EncoderDecoder:
    """A model that our stack cannot hold is a ValueError."""
    (sizes, rows), weights = read_t5_config(t5.config.to_dict()), t5.state_dict()
    config = ModelConfig(**sizes)
    if not config.tie_embeddings:
        # Our output layer always scales by d_model^-0.5, and theirs only when it is tied.
        weights["lm_head.weight"] = weights["lm_head.weight"].float() * config.d_model**0.5
    elif not weights["lm_head.weight"].equal(weights["shared.weight"]):
        raise ValueError("its config ties the output layer to the embedding, but its weights for the two differ")
    model = EncoderDecoder(config, Rows.of(rows))
    model.load_state_dict({name: weights[their_name(name, config.is_gated)] for name in model.state_dict()})
    return model


def their_name(name: str, is_gated: bool) -> str:
    feed_forward = _GATED_FEED_FORWARD if is_gated else _FEED_FORWARD
    match name.split("."):
        case ["embedding", "output", _]:
            return "lm_head.weight"
        case ["embedding", "table", _]:
            return "shared.weight"
        case [stack, "positions", *_]:
            return f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
        case [stack, "norm", _]:
            return f"{stack}.final_layer_norm.weight"
        case [stack, kind, layer, part, _]:
            index, module, parts = {
                "self_attention": (0, "SelfAttention", _ATTENTION),
                "cross_attention": (1, "EncDecAttention", _ATTENTION),
                "feed_forward": (2 if stack == "decoder" else 1, "DenseReluDense", feed_forward),
            }[kind]
            leaf = "layer_norm" if part == "norm" else f"{module}.{parts[part]}"
            return f"{stack}.block.{layer}.layer.{index}.{leaf}.weight"
    raise KeyError(name)

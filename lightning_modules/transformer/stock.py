"""The model of transformers that computes what one of ours does, where there is one."""

from typing import Any, NamedTuple

from lightning_modules.architectures.config import NORM_EPSILON, ModelConfig
from lightning_modules.transformer.rotary import BASE
from lightning_modules.transformer.t5_weights import their_name
from lightning_modules.vocabulary import EOS, PAD

_T5_FEED_FORWARDS = {"relu": "relu", "geglu": "gated-gelu", "swiglu": "gated-silu"}
_ACTIVATIONS = {"relu": "relu", "geglu": "gelu_pytorch_tanh", "swiglu": "silu"}
_IN_A_LLAMA_LAYER = {
    "self_attention.norm": "input_layernorm",
    "feed_forward.norm": "post_attention_layernorm",
    **{f"self_attention.{ours}": f"self_attn.{ours[0]}_proj" for ours in ("query", "key", "value", "output")},
    **{
        f"feed_forward.{ours}": f"mlp.{theirs}_proj"
        for ours, theirs in (("gate",) * 2, ("widen", "up"), ("narrow", "down"))
    },
}


class Stock(NamedTuple):
    config: dict[str, Any]
    names: dict[str, str]
    """Of each of our weights, there."""
    factors: dict[str, float]
    """What some of them are multiplied by."""


def why_not_stock(config: ModelConfig) -> str | None:
    """Completes "transformers has no class for ..."."""
    if config.architecture not in ("encoder_decoder", "decoder_only"):
        return f"our {config.architecture}"
    is_t5 = config.architecture == "encoder_decoder"
    obstacles = {
        f"{config.architecture} with {config.positions} positions": config.positions
        != ("relative" if is_t5 else "rotary"),
        "a decoder that sees one position": is_t5 and config.cross_attention != "all",
        "two tables of embeddings": not config.share_embeddings,
        "an output layer with a bias": config.output_layer != "scaled",
        "heads that do not divide the width": not is_t5 and config.d_model % config.heads,
    }
    return next((what for what, is_there in obstacles.items() if is_there), None)


def as_stock(config: ModelConfig, names: list[str], rows: int) -> Stock:
    stock = (_t5 if config.architecture == "encoder_decoder" else _llama)(config, names)
    shared = {
        "vocab_size": rows,
        "pad_token_id": PAD,
        "eos_token_id": EOS,
        "tie_word_embeddings": config.tie_embeddings,
    }
    return stock._replace(config=stock.config | shared)


def _t5(config: ModelConfig, names: list[str]) -> Stock:
    keys: dict[str, Any] = {
        "model_type": "longt5" if config.local_radius else "t5",
        "architectures": ["LongT5ForConditionalGeneration" if config.local_radius else "T5ForConditionalGeneration"],
        "is_encoder_decoder": True,
        "num_layers": config.encoder_depth,
        "num_decoder_layers": config.decoder_depth,
        "d_model": config.d_model,
        "d_ff": config.d_ff,
        "num_heads": config.heads,
        "d_kv": config.attention_width // config.heads,
        "feed_forward_proj": _T5_FEED_FORWARDS[config.feed_forward],
        "dropout_rate": config.dropout,
        "decoder_start_token_id": PAD,
    }
    theirs = {name: their_name(name, config.is_gated) for name in names}
    if config.local_radius:
        keys |= {"local_radius": config.local_radius, "encoder_attention_type": "local"}
        in_encoder = {ours: name for ours, name in theirs.items() if name.startswith("encoder.")}
        theirs |= {ours: name.replace("SelfAttention", "LocalSelfAttention") for ours, name in in_encoder.items()}
    # Their output layer is scaled only when it is tied.
    return Stock(keys, theirs, {} if config.tie_embeddings else {"embedding.output.weight": config.d_model**-0.5})


def _llama(config: ModelConfig, names: list[str]) -> Stock:
    """Arcee is Llama without the gate."""
    family, head_width = "Llama" if config.is_gated else "Arcee", config.attention_width // config.heads
    keys = {
        "model_type": family.lower(),
        "architectures": [f"{family}ForCausalLM"],
        "num_hidden_layers": config.decoder_depth,
        "hidden_size": config.d_model,
        "intermediate_size": config.d_ff,
        "num_attention_heads": config.heads,
        "head_dim": head_width,
        "hidden_act": _ACTIVATIONS[config.feed_forward],
        "rms_norm_eps": NORM_EPSILON,
        "rope_parameters": {"rope_type": "default", "rope_theta": float(BASE)},
        "max_position_embeddings": 2**17,
        "bos_token_id": PAD,
    }
    # They scale the attention, and we the logits.
    factors = {name: head_width**0.5 for name in names if name.endswith(".query.weight")}
    factors["decoder.norm.weight"] = config.d_model**-0.5
    return Stock(keys, {name: _llama_name(name) for name in names}, factors)


def _llama_name(name: str) -> str:
    match name.split("."):
        case ["embedding", table, _]:
            return "lm_head.weight" if table == "output" else "model.embed_tokens.weight"
        case [_, kind, layer, part, _]:
            return f"model.layers.{layer}.{_IN_A_LLAMA_LAYER[f'{kind}.{part}']}.weight"
    return "model.norm.weight"

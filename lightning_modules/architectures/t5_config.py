"""From the config of a T5 in transformers to our settings. Imports no torch."""

from collections.abc import Mapping
from typing import Any

from lightning_modules.architectures.config import MAX_DISTANCE, NORM_EPSILON, ModelConfig
from lightning_modules.architectures.counts import POSITION_BUCKETS
from lightning_modules.vocabulary import EOS, PAD

# What transformers takes for a key that is left out.
_DEFAULT_SIZES = {"vocab_size": 32128, "d_model": 512, "d_kv": 64, "d_ff": 2048, "num_layers": 6, "num_heads": 8}
_OF_MT5 = {"vocab_size": 250112, "d_ff": 1024, "num_layers": 8, "num_heads": 6, "feed_forward_proj": "gated-gelu"}
T5_TYPES = ("t5", "mt5")
_FIXED = {
    "relative_attention_num_buckets": POSITION_BUCKETS,
    "relative_attention_max_distance": MAX_DISTANCE,
    "layer_norm_epsilon": NORM_EPSILON,
    "pad_token_id": PAD,
    "decoder_start_token_id": PAD,
    "eos_token_id": EOS,
}
_FEED_FORWARDS = {
    "relu": "relu",
    "gated-gelu_new": "geglu",
    "gated-gelu_pytorch_tanh": "geglu",
    "gated-silu": "swiglu",
    "gated-swish": "swiglu",
}


def read_t5_config(config: Mapping[str, Any]) -> tuple[dict[str, Any], int]:
    """Keywords for `ModelConfig`, and the embedding's rows. A model that our stack cannot hold is a ValueError."""
    is_mt5 = config.get("model_type") == "mt5"
    theirs: dict[str, Any] = _DEFAULT_SIZES | (_OF_MT5 if is_mt5 else {})
    theirs |= {key: value for key, value in config.items() if value is not None}
    if theirs.get("model_type") not in T5_TYPES:
        raise ValueError(f'its model_type is "{theirs.get("model_type", "")}", and only T5 and mT5 fit our stack')
    for key, ours in _FIXED.items():
        if theirs.get(key, ours) not in (ours, [ours]):
            raise ValueError(f"its {key} is {theirs[key]!r}, and only {ours} can be loaded")
    theirs.setdefault("num_decoder_layers", theirs["num_layers"])
    for key in (*_DEFAULT_SIZES, "num_decoder_layers"):
        if type(theirs[key]) is not int or theirs[key] < 1:
            raise ValueError(f"its {key} is {theirs[key]!r}, but must be a whole number above 0")
    if type(dropout := theirs.get("dropout_rate", 0.1)) not in (int, float):
        raise ValueError(f"its dropout_rate is {dropout!r}, but must be a number")
    sizes: dict[str, Any] = {
        "architecture": "encoder_decoder",
        "encoder_layers": theirs["num_layers"],
        "decoder_layers": theirs["num_decoder_layers"],
        "d_model": theirs["d_model"],
        "d_ff": theirs["d_ff"],
        "heads": theirs["num_heads"],
        "head_width": theirs["d_kv"],
        "feed_forward": _feed_forward(theirs),
        "positions": "relative",
        "dropout": float(dropout),
        "share_stacks": False,
        # transformers 5 calls every T5 tied, and marks an untied one by its unscaled output. mT5 never scales.
        "tie_embeddings": not is_mt5
        and bool(theirs.get("scale_decoder_outputs", theirs.get("tie_word_embeddings", True))),
    }
    ModelConfig(**sizes)
    return sizes, theirs["vocab_size"]


def _feed_forward(theirs: Mapping[str, Any]) -> str:
    """`feed_forward_proj` gives the defaults of the two keys that transformers goes by."""
    named = str(theirs.get("feed_forward_proj", "relu"))
    activation = theirs.get("dense_act_fn", "gelu_new" if named == "gated-gelu" else named.removeprefix("gated-"))
    kind = f"gated-{activation}" if theirs.get("is_gated_act", named.startswith("gated-")) else str(activation)
    if kind not in _FEED_FORWARDS:
        raise ValueError(
            f'its feed-forward activation is "{kind}", and only ReLU, gated tanh GELU and gated SiLU can be loaded'
        )
    return _FEED_FORWARDS[kind]

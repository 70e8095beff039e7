"""What planning needs to know about a model of transformers, found without its weights."""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from lightning_modules.wrapped.config import Wrapping
from lightning_modules.wrapped.framing import Framing
from lightning_modules.wrapped.networks import (
    AUTO_CLASSES,
    architecture_of,
    build_network,
    dropout_rates,
    matrices_of,
    stacks_of,
    their_config,
)


def measure(definition: Mapping[str, Any], tokenizer: Callable[[], Any]) -> tuple[dict[str, Any], Wrapping]:
    """Keywords for `ModelConfig`, and the rest. A model that cannot be wrapped is a ValueError."""
    config = their_config(definition)
    architecture = architecture_of(config)
    with torch.device("meta"):
        network = build_network(AUTO_CLASSES[architecture], config)
    framing = Framing.of(tokenizer(), architecture, getattr(config, "decoder_start_token_id", None))
    if (rows := len(network.get_output_embeddings().weight)) < framing.size:
        raise ValueError(f"it embeds {rows:,} ids, but its tokenizer has {framing.size:,}")
    if not (stacks := stacks_of(network.base_model)):
        raise ValueError("it has no list of layers")
    config = config.get_text_config(decoder=True) if config.sub_configs else config
    width, heads = config.hidden_size, getattr(config, "num_attention_heads", 1)
    depths = {
        "encoder_layers": None if architecture == "decoder_only" else len(stacks[0]),
        "decoder_layers": None if architecture == "encoder_only" else len(stacks[-1]),
    }
    layers = sum(filter(None, depths.values()))
    attentions = layers + len(stacks[-1]) * (architecture == "encoder_decoder")
    weights = sum(matrix.weight.numel() for stack in stacks for matrix in matrices_of(stack))
    dropout = float(max(dropout_rates(config).values(), default=0))
    sizes = {
        "architecture": architecture,
        **depths,
        "d_model": width,
        # The width at which our own layers would have as many weights, and so as many FLOPs.
        "d_ff": max(1, round((weights - 4 * attentions * width**2) / (2 * layers * width))),
        "heads": heads,
        "head_width": max(1, width // heads),
        "dropout": dropout,
    }
    parameters = sum(parameter.numel() for parameter in network.parameters())
    return sizes, Wrapping(definition, framing, rows, parameters, _positions(network, config), dropout)


def _positions(network: Any, config: Any) -> int | None:
    limit = getattr(config, "max_position_embeddings", None)
    table = getattr(getattr(network.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)  # RoBERTa counts its positions from there
    return limit - (0 if padding is None else padding + 1) if limit and limit > 0 else None

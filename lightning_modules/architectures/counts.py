"""A model's parameters and matrix products, without building it. Imports no torch."""

from typing import TYPE_CHECKING

from lightning_modules.vocabulary import Rows

if TYPE_CHECKING:
    from lightning_modules.architectures.config import ModelConfig

POSITION_BUCKETS = 32


def embedding_parameters(model: "ModelConfig", rows: Rows) -> int:
    tables = max(rows) if model.share_embeddings else sum(rows)
    output = 0 if model.tie_embeddings else rows.target
    return (tables + output) * model.d_model + (output if model.output_layer == "linear" else 0)


def transformer_parameters(model: "ModelConfig", adapter_size: int | None) -> int:
    attention = 4 * model.d_model * model.attention_width + model.d_model
    layer = attention + _feed_forward_weights(model) + model.d_model
    if adapter_size:
        layer += 2 * model.d_model * adapter_size + model.d_model
    positions = {"relative": POSITION_BUCKETS * model.heads, "learned": model.max_positions * model.d_model}
    positions_and_norm = positions.get(model.positions, 0) + model.d_model
    total = model.decoder_depth * layer + positions_and_norm * model.family.generates
    if model.encoder_depth:
        total += model.decoder_depth * attention
        if not model.share_stacks:
            total += model.encoder_depth * layer + positions_and_norm
    return total


def transformer_flops(
    model: "ModelConfig",
    rows: Rows,
    input_tokens: float,
    target_tokens: float,
    adapter_size: int | None,
    lora_rank: int | None,
) -> float:
    if model.encoder_depth:
        stacks = [(model.encoder_depth, input_tokens), (model.decoder_depth, target_tokens)]
    else:  # empty inputs have no end token here
        stacks = [(model.decoder_depth, target_tokens + (input_tokens if input_tokens > 1 else 0))]
    projection = model.d_model * model.attention_width
    token_layers = sum(depth * tokens for depth, tokens in stacks)
    with_weights = token_layers * (4 * projection + _feed_forward_weights(model))
    with_weights += target_tokens * rows.target * model.d_model
    query_key_pairs = sum(depth * tokens**2 for depth, tokens in stacks)
    in_crossing = model.decoder_depth * 2 * (input_tokens + target_tokens) * bool(model.encoder_depth)
    with_weights += in_crossing * projection
    if model.encoder_depth:
        query_key_pairs += model.decoder_depth * input_tokens * target_tokens
        if (radius := model.local_radius) and input_tokens > 3 * radius:
            query_key_pairs -= model.encoder_depth * input_tokens * (input_tokens - 3 * radius)
    in_attention = 2 * model.attention_width * query_key_pairs
    in_additions = token_layers * 2 * model.d_model * (adapter_size or model.adapters or 0)
    in_additions += (lora_rank or 0) * (
        (4 * token_layers + in_crossing) * (model.d_model + model.attention_width)
        + token_layers * (2 + model.is_gated) * (model.d_model + model.d_ff)
    )
    # Going back, a product is repeated for each factor that needs a gradient. Frozen weights need none.
    return 2.0 * ((2 if adapter_size or lora_rank else 3) * with_weights + 3 * (in_attention + in_additions))


def recurrent_parameters(model: "ModelConfig") -> int:
    """Each of an LSTM's four gates has two biases in torch."""
    width, lstms = model.d_model, 2 * model.encoder_depth + model.decoder_depth
    vectors = 8 * lstms + 2 * model.decoder_depth
    if model.family.attends:
        vectors += 1 + 2 * (model.attention == "additive") + bool(model.coverage)
    return round(_recurrent_products(model, 1, 1)) + vectors * width + model.family.copies


def recurrent_flops(model: "ModelConfig", rows: Rows, input_tokens: float, target_tokens: float) -> float:
    in_attention = 3 * model.d_model * input_tokens * target_tokens * model.family.attends
    in_output = target_tokens * rows.target * model.d_model
    return 6.0 * (_recurrent_products(model, input_tokens, target_tokens) + in_attention + in_output)


def _recurrent_products(model: "ModelConfig", input_tokens: float, target_tokens: float) -> float:
    """Multiply-adds with the weights between the embeddings and the output layer. One token a side uses each once."""
    for_source, for_target = 16 + 24 * (model.encoder_depth - 1), 8 * model.decoder_depth
    if model.family.attends:
        for_source += 2
        for_target += 3 + (model.attention == "additive")
    squares = for_source * input_tokens + for_target * target_tokens + 4 * model.decoder_depth
    return squares * model.d_model**2 + 4 * model.d_model * target_tokens * model.family.copies


def _feed_forward_weights(model: "ModelConfig") -> int:
    return (3 if model.is_gated else 2) * model.d_model * model.d_ff

"""The tokenizer of a released T5 model, checked and reduced to its pieces."""

import json
from typing import Any

from benchmark.errors import InputError, is_disk_full
from lightning_modules.vocabulary import FIRST_PIECE, SENTINELS

_ADVICE = "Name a T5 model on the hub, such as google-t5/t5-small, or a folder that holds one with its tokenizer."


def read_released_tokenizer(location: str, revision: str | None) -> tuple[dict[str, Any], bool]:
    """Its definition for the `tokenizers` library, and whether decoding removes the spaces before punctuation."""
    from transformers import AutoTokenizer

    try:
        released: Any = AutoTokenizer.from_pretrained(location, revision=revision, trust_remote_code=False)
    except Exception as error:  # the hub's client and each file's parser have their own kinds
        if is_disk_full(error):
            raise
        reason = str(error).strip().partition("\n")[0][:300].rstrip(". ") or type(error).__name__
        raise InputError(
            f'cannot load the tokenizer of "{location}": {reason}. {_ADVICE} Without a connection, use a folder.'
        ) from None
    if fault := _fault(released):
        raise InputError(f'the tokenizer of "{location}" {fault}. {_ADVICE}')
    return _pieces_only(json.loads(released.backend_tokenizer.to_str())), bool(released.clean_up_tokenization_spaces)


def _fault(released: Any) -> str | None:
    size, special = len(released), (released.pad_token_id, released.eos_token_id, released.unk_token_id)
    if special != tuple(range(FIRST_PIECE)):
        return f"has the ids {special} for padding, end and unknown, where T5 has (0, 1, 2)"
    sentinels = released.convert_tokens_to_ids([f"<extra_id_{number}>" for number in range(SENTINELS)])
    if sentinels != [size - 1 - number for number in range(SENTINELS)]:
        return f"does not end in T5's {SENTINELS} sentinels, with <extra_id_0> as its last id"
    if not hasattr(released, "backend_tokenizer") or type(released.backend_tokenizer.model).__name__ != "Unigram":
        return "is not a unigram model, as T5's is"
    if size - SENTINELS <= FIRST_PIECE + 1:  # what transformers makes up when it finds no vocabulary
        return "is missing: there is neither a tokenizer.json nor a spiece.model"
    if any(FIRST_PIECE <= token < size - SENTINELS for token in released.added_tokens_decoder):
        return "has added tokens that T5's lacks"
    return None


def _pieces_only(definition: dict[str, Any]) -> dict[str, Any]:
    """So that no text, not even a literal "</s>", becomes a special id."""
    vocabulary = definition["model"]["vocab"][
        : max(added["id"] for added in definition["added_tokens"]) + 1 - SENTINELS
    ]
    # Text is split at spaces before it is matched, so a name with a space never matches.
    pieces = [[f" {name}", score] for name, score in vocabulary[:FIRST_PIECE]] + vocabulary[FIRST_PIECE:]
    left_out: dict[str, Any] = {"added_tokens": [], "post_processor": None, "truncation": None, "padding": None}
    return definition | left_out | {"model": definition["model"] | {"vocab": pieces}}

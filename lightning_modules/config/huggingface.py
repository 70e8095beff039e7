"""What planning knows about a model of transformers: its tokenizer's ids, its settings, and ours for a T5."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lightning_modules.config import model
from lightning_modules.vocabulary import EOS, FIRST_PIECE, PAD, Rows, Tokens

ABSENT = -1
_PROBE = "a"


@dataclass(frozen=True)
class SpecialTokens:
    """How a tokenizer's ids become ours, and what it puts round a text. All ids here are the tokenizer's own."""

    size: int
    special: tuple[int, int, int]
    """Padding, end and unknown. One that it lacks, or that is the end token too, is ABSENT."""
    sentinels: tuple[int, ...]
    before: tuple[int, ...]
    """What stands before an input."""
    after: tuple[int, ...]
    start: tuple[int, ...]
    """What a decoder reads before its first target."""
    is_chat: bool = False
    """Inputs and targets go through the tokenizer's chat template, and the end token is that of a turn."""

    @classmethod
    def of(cls, tokenizer: Any, architecture: str, decoder_start: int | None) -> "SpecialTokens":
        """A tokenizer that cannot serve is a ValueError."""
        end = tokenizer.sep_token_id if tokenizer.eos_token_id is None else tokenizer.eos_token_id
        if end is None:
            raise ValueError("its tokenizer has no end token")
        pad = ABSENT if tokenizer.pad_token_id in (None, end) else tokenizer.pad_token_id
        unknown = ABSENT if tokenizer.unk_token_id in (None, end, pad) else tokenizer.unk_token_id
        ids = tokenizer.get_vocab()
        if len(ids) <= len(tokenizer.all_special_tokens) + 1:  # what transformers makes up when it finds no files
            raise ValueError("its tokenizer is missing")
        before, after = _around(tokenizer, "text")
        start: tuple[int, ...] = ()
        if architecture == "encoder_decoder":
            start = (pad if decoder_start is None else decoder_start, *_around(tokenizer, "text_target")[0])
        elif architecture == "decoder_only":
            # The end token would tell a language model that the targets are a new document.
            after = tuple(tokenizer("\n", add_special_tokens=False)["input_ids"]) or (end,)
            start = before or (end if tokenizer.bos_token_id is None else tokenizer.bos_token_id,)
        if ABSENT in start:
            raise ValueError("its config has no decoder_start_token_id")
        masks = () if tokenizer.mask_token_id in (None, pad, end, unknown) else (tokenizer.mask_token_id,)
        return cls(max(ids.values()) + 1, (pad, end, unknown), _sentinels(ids) or masks, before, after, start)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "SpecialTokens":
        typed: dict[str, Any] = {key: tuple(each) if isinstance(each, list) else each for key, each in fields.items()}
        return cls(**typed)

    @property
    def end(self) -> int:
        return self.special[1]

    def their_ids(self, rows: int | None = None) -> Tokens:
        """By our id: the special ones, the pieces, the sentinels from last to first, and an embedding's spare rows."""
        pieces = np.setdiff1d(np.arange(self.size), [*self.special, *self.sentinels])
        parts = (self.special, pieces, self.sentinels[::-1], np.arange(self.size, rows or self.size))
        return np.concatenate([np.array(part, np.int64) for part in parts])

    def our_ids(self) -> Tokens:
        """By their id."""
        theirs = self.their_ids()
        return np.argsort(theirs)[(theirs[:FIRST_PIECE] == ABSENT).sum() :]


def _around(tokenizer: Any, side: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    bare, whole = (tokenizer(**{side: _PROBE}, add_special_tokens=added)["input_ids"] for added in (False, True))
    first = next(at for at in range(len(whole) + 1) if whole[at : at + len(bare)] == bare)
    return tuple(whole[:first]), tuple(whole[first + len(bare) :])


def _sentinels(ids: dict[str, int]) -> tuple[int, ...]:
    found: list[int] = []
    while names := [name for mark in ("▁", "") if (name := f"{mark}<extra_id_{len(found)}>") in ids]:
        found.append(ids[names[0]])
    return tuple(found)


_LOCATIONS = {
    "encoder_decoder": "huggingface.generating:HuggingFaceEncoderDecoder",
    "decoder_only": "huggingface.generating:HuggingFaceDecoder",
    "encoder_only": "huggingface.encoder:HuggingFaceEncoder",
}


@dataclass(frozen=True)
class HuggingFaceSpec:
    definition: Mapping[str, Any]
    """The model's config.json."""
    framing: SpecialTokens
    rows: int
    parameters: int
    positions: int | None
    """The longest sequence that it can read, where it has a limit."""
    dropout: float
    """The highest of its own rates."""

    @classmethod
    def from_json(cls, text: str) -> "HuggingFaceSpec":
        fields = json.loads(text)
        return cls(**fields | {"framing": SpecialTokens.from_json(fields["framing"])})

    def to_json(self) -> str:
        """It enters steps' ids, so like them it leaves out a default."""
        fields = asdict(self)
        if not self.framing.is_chat:
            del fields["framing"]["is_chat"]
        return json.dumps(fields, sort_keys=True)


@dataclass(frozen=True)
class HuggingFaceConfig(model.ModelConfig):
    """The sizes only serve to estimate its cost."""

    wrapped: str = ""
    """A `HuggingFaceSpec`, as JSON."""

    @cached_property
    def huggingface(self) -> HuggingFaceSpec:
        return HuggingFaceSpec.from_json(self.wrapped)

    @property
    def location(self) -> str:
        return _LOCATIONS[self.architecture]

    def rows(self, vocabulary_size: int, source_vocabulary_size: int | None = None) -> Rows:
        return Rows.of(self.huggingface.rows + self.huggingface.framing.special.count(ABSENT))

    def parameter_count(self, rows: int | Rows, adapter_size: int | None = None) -> int:
        size = adapter_size or self.adapters
        in_adapters = model.transformer_parameters(self, size) - model.transformer_parameters(self, None)
        return self.huggingface.parameters + in_adapters


def model_config(keywords: Mapping[str, Any]) -> model.ModelConfig:
    return HuggingFaceConfig(**keywords) if "wrapped" in keywords else model.ModelConfig(**keywords)


# What transformers takes for a key that is left out.
_DEFAULT_SIZES = {"vocab_size": 32128, "d_model": 512, "d_kv": 64, "d_ff": 2048, "num_layers": 6, "num_heads": 8}
_OF_MT5 = {"vocab_size": 250112, "d_ff": 1024, "num_layers": 8, "num_heads": 6, "feed_forward_proj": "gated-gelu"}
T5_TYPES = ("t5", "mt5")
_FIXED = {
    "relative_attention_num_buckets": model.POSITION_BUCKETS,
    "relative_attention_max_distance": model.MAX_DISTANCE,
    "layer_norm_epsilon": model.NORM_EPSILON,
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
    model.ModelConfig(**sizes)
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

"""How a released tokenizer's ids become ours, and what it puts round a text. Imports no torch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lightning_modules.vocabulary import FIRST_PIECE, Tokens

ABSENT = -1
_PROBE = "a"


@dataclass(frozen=True)
class Framing:
    """All ids are the tokenizer's own."""

    size: int
    special: tuple[int, int, int]
    """Padding, end and unknown. One that it lacks, or that is the end token too, is ABSENT."""
    sentinels: tuple[int, ...]
    before: tuple[int, ...]
    """What stands before an input."""
    after: tuple[int, ...]
    start: tuple[int, ...]
    """What a decoder reads before its first target."""

    @classmethod
    def of(cls, tokenizer: Any, architecture: str, decoder_start: int | None) -> "Framing":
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
    def from_json(cls, fields: dict[str, Any]) -> "Framing":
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

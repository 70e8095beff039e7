"""The tokenizer of a wrapped model: transformers' own, with its ids in our order."""

import threading
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from benchmark.data.base_tokenizer import Tokenizer
from benchmark.errors import InputError
from lightning_modules.vocabulary import EOS, PAD, UNKNOWN
from lightning_modules.wrapped.framing import Framing


class WrappedTokenizer(Tokenizer):
    def __init__(self, theirs: Any, framing: Framing) -> None:
        self.theirs = theirs
        self._their_ids, self._our_ids = framing.their_ids(), framing.our_ids()
        # transformers changes a tokenizer's settings on each call.
        self._lock = threading.Lock()
        names = {token: name for name, token in self.theirs.get_vocab().items()}
        pieces = self._their_ids[: len(self._their_ids) - len(framing.sentinels)]
        super().__init__([names.get(token, "") for token in pieces.tolist()], len(framing.sentinels))

    def encode_pairs(self, inputs: Sequence[str], targets: Sequence[str]) -> list[tuple[list[int], list[int]]]:
        return list(zip(self._encode(list(inputs)), self._encode(list(targets), "text_target"), strict=True))

    def decode(self, ids: Iterable[int], input: str = "") -> str:
        kept = [token for token in ids if 0 <= token < self.vocabulary.size and token not in (PAD, EOS, UNKNOWN)]
        return self.theirs.decode(self._their_ids[kept].tolist(), skip_special_tokens=True)

    def spans(self, text: str) -> list[tuple[int, int]]:
        if "offset_mapping" not in (found := self._call(text=text, return_offsets_mapping=True)):
            raise InputError("this model's tokenizer does not say where its tokens stand, which spans and tags need.")
        return found["offset_mapping"]

    def _encode(self, texts: list[str], side: str = "text") -> list[list[int]]:
        batch = [self._our_ids[ids] for ids in self._call(**{side: texts})["input_ids"]] if texts else []
        # A vocabulary may spell these like any other piece, and no text may end a sequence.
        return [np.where(ids <= EOS, UNKNOWN, ids).tolist() for ids in batch]

    def _call(self, **arguments: object) -> dict:
        with self._lock:
            return self.theirs(**arguments, add_special_tokens=False, split_special_tokens=True, verbose=False)

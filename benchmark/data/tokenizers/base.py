"""What every tokenizer does."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lightning_modules.vocabulary import UNKNOWN, Vocabulary

UNKNOWN_TEXT = "<unk>"
END_MARKS = (".", "!", "?")


class Tokenizer(ABC):
    """Of the targets, and of the inputs too unless it has a `source`."""

    def __init__(self, pieces: Sequence[str], sentinels: int) -> None:
        ends = tuple(token for token, piece in enumerate(pieces) if piece.endswith(END_MARKS))
        self.vocabulary = Vocabulary(len(pieces) + sentinels, sentinels=sentinels, sentence_ends=ends)
        self.lowercases = False
        self.source: Tokenizer | None = None
        self.source_size: int | None = None
        """The rows that a model keeps for the source's ids."""
        self._pieces = pieces

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """The ids of each text, with no end token. Several threads may call it at once."""
        return self._encode(list(map(self._cased, texts)))

    def encode_arrays(self, texts: Sequence[str]) -> list[NDArray[np.int32]]:
        return [np.array(ids, np.int32) for ids in self.encode(texts)]

    def encode_pairs(self, inputs: Sequence[str], targets: Sequence[str]) -> list[tuple[list[int], list[int]]]:
        """In both, the k-th of the input's `unknown_words` is -1 - k."""
        return list(zip((self.source or self).encode(inputs), self.encode(targets), strict=True))

    def encode_labels(self, labels: Sequence[str]) -> list[list[int]]:
        """As a model writes each for an answer."""
        return self.encode(labels)

    def input_length(self, text: str) -> int:
        return len((self.source or self).encode([text])[0])

    @abstractmethod
    def decode(self, ids: Iterable[int], input: str = "") -> str:
        """Padding and the end token give no text. The ids after the vocabulary are the unknown words of `input`."""

    def known_text(self, ids: NDArray[Any]) -> str:
        """Of a text as it was encoded, which has no sentinels. Unknown tokens are left out."""
        return self.decode(ids[ids > UNKNOWN].tolist())

    @abstractmethod
    def spans(self, text: str) -> list[tuple[int, int]]:
        """The characters of the text that each of its tokens stands for."""

    def pieces(self, ids: Iterable[int], input: str = "") -> list[str]:
        """A name for each id, to show to people. An unknown word of `input` is known by either of its ids."""
        size, copied = self.vocabulary.size, list(dict.fromkeys(self.unknown_words(input)))

        def name(token: int) -> str:
            if not 0 <= token < size:
                number = -1 - token if token < 0 else token - size
                return copied[number] if number < len(copied) else UNKNOWN_TEXT
            if token >= len(self._pieces):
                return f"<extra_id_{size - 1 - token}>"
            return ("<pad>", "</s>", UNKNOWN_TEXT)[token] if token <= UNKNOWN else self._pieces[token]

        return [name(int(token)) for token in ids]

    def unknown_words(self, text: str) -> list[str]:
        """With their repeats. Only a vocabulary of whole words has any."""
        return []

    def _cased(self, text: str) -> str:
        return text.lower() if self.lowercases else text

    def _original_spans(self, text: str, spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
        """From spans of the lowercased text, which may be longer: "İ" is two characters in lower case."""
        origins = [place for place, character in enumerate(text) for _ in self._cased(character)] + [len(text)]
        return [(origins[start], origins[end - 1] + 1 if end > start else origins[start]) for start, end in spans]

    @abstractmethod
    def _encode(self, texts: list[str]) -> list[list[int]]: ...

"""Tokenizers of subwords, and the files of all kinds.

The subwords that we train lose nothing: decoding gives back the very text that was encoded.
"""

import io
import json
import shutil
import threading
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark.data.tokenizers.base import END_MARKS, Tokenizer
from benchmark.data.tokenizers.chat import ChatTokenizer
from benchmark.data.tokenizers.huggingface import HuggingFaceTokenizer
from benchmark.data.tokenizers.pretrained import (
    is_like_t5_or_bert,
    open_tokenizer,
    read_pretrained_tokenizer,
    require_no_added_tokens,
    require_pieces,
)
from benchmark.data.tokenizers.renumbering import renumbered
from benchmark.data.tokenizers.words import WordTokenizer, most_common_words
from benchmark.errors import InputError
from lightning_modules.config.checks import suggestion
from lightning_modules.config.huggingface import SpecialTokens
from lightning_modules.vocabulary import EOS, FIRST_PIECE, PAD, SENTINELS, UNKNOWN

KINDS = ("unigram", "bpe", "words", "bytes")
OWN_FOLDER = "ablation-bench"
"""The folder of an exported model that holds its tokenizer as we store it, and its description."""
_BYTE_PIECES = FIRST_PIECE + 256
MIN_VOCAB_SIZE = 300  # the special ids, the bytes, and some room for pieces

SPACE_MARK = "\u2581"  # sentencepiece's own sign for a space
_SENTENCE = 1000  # characters; the trainer skips or overflows on very long sentences
_KIND_FILE, _MODEL_FILE, _PRETRAINED_FILE = "kind.json", "spiece.model", "tokenizer.json"
_WORDS_FILE, _OF_SOURCE, _OF_WRAPPED = "words.json", "source.", "wrapped."
_FILES = (_KIND_FILE, _MODEL_FILE, _PRETRAINED_FILE, _WORDS_FILE)
_NO_TEXT = "there is no text to train the tokenizer on. Check the corpus, or set tokenizer.kind: bytes."
# What transformers closes up, in this order, for a tokenizer with `clean_up_tokenization_spaces`.
_LOOSE_SPACES = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")


class SubwordTokenizer(Tokenizer):
    def decode(self, ids: Iterable[int], input: str = "") -> str:
        size, sentinels = self.vocabulary.size, self.vocabulary.sentinels
        kept = [int(token) for token in ids if 0 <= token < size and token not in (PAD, EOS)]
        parts: list[str] = []
        for are_sentinels, run in groupby(kept, key=lambda token: token >= size - sentinels):
            if are_sentinels:
                parts.extend(self.pieces(run))
            else:
                parts.append(self._decode_pieces(list(run), starts_text=not parts))
        return "".join(parts)

    def known_text(self, ids: NDArray[Any]) -> str:
        is_piece = (ids > UNKNOWN) & (ids < self.vocabulary.size - self.vocabulary.sentinels)
        return self._decode_pieces(ids[is_piece].tolist(), starts_text=True) if is_piece.any() else ""

    @abstractmethod
    def _decode_pieces(self, ids: list[int], starts_text: bool) -> str: ...


class ByteTokenizer(SubwordTokenizer):
    """One id for each byte of UTF-8, as in ByT5."""

    def __init__(self, sentinels: int = SENTINELS) -> None:
        super().__init__([""] * FIRST_PIECE + list(map(chr, range(256))), sentinels)

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return [ids.tolist() for ids in self.encode_arrays(texts)]

    def encode_arrays(self, texts: Sequence[str]) -> list[NDArray[np.int32]]:
        return [np.frombuffer(self._cased(text).encode(), np.uint8).astype(np.int32) + FIRST_PIECE for text in texts]

    def spans(self, text: str) -> list[tuple[int, int]]:
        return [(place, place + 1) for place, character in enumerate(text) for _ in self._cased(character).encode()]

    def _decode_pieces(self, ids: list[int], starts_text: bool) -> str:
        # 0xFF is never valid UTF-8, so the unknown token shows as a replacement character.
        return bytes(0xFF if token == UNKNOWN else token - FIRST_PIECE for token in ids).decode(errors="replace")


class PieceTokenizer(SubwordTokenizer):
    """A sentencepiece model that spells the characters it lacks in bytes."""

    def __init__(self, model: bytes, sentinels: int = SENTINELS) -> None:
        from sentencepiece import SentencePieceProcessor

        self.processor = SentencePieceProcessor(model_proto=model)
        # sentencepiece adds a space at the start of a text, and removes it again. To avoid that in mid-text we
        # start with a NUL, which is never part of a piece.
        self._nul = self.processor.piece_to_id("<0x00>")
        self._space_mark = [self.processor.piece_to_id(f"<0x{byte:02X}>") for byte in SPACE_MARK.encode()]
        pieces = self.processor.id_to_piece(list(range(self.processor.get_piece_size())))
        spelled_marks = {f"<0x{ord(mark):02X}>": mark for mark in END_MARKS}
        super().__init__([spelled_marks.get(piece, piece) for piece in pieces], sentinels)

    def _encode(self, texts: list[str]) -> list[list[int]]:
        # Left to itself, the library would start a thread for each core of the machine at every call.
        batch = self.processor.encode(texts, num_threads=1)
        return [self._spell_marks(text) if SPACE_MARK in text else ids for text, ids in zip(texts, batch, strict=True)]

    def spans(self, text: str) -> list[tuple[int, int]]:
        """The pieces lose nothing, so their lengths in bytes add up to the text's, after the space that leads it."""
        folded = " " + self._cased(text)
        places = [max(place - 1, 0) for place, character in enumerate(folded) for _ in character.encode()]
        sizes = [
            1 if self.processor.is_byte(token) else len(self._pieces[token].replace(SPACE_MARK, " ").encode())
            for token in self.encode([text])[0]
        ]
        bounds = pairwise(accumulate(sizes, initial=len(places) - sum(sizes)))
        return self._original_spans(text, ((places[start], places[end - 1] + (end > 1)) for start, end in bounds))

    def _spell_marks(self, text: str) -> list[int]:
        # A space mark in the text itself would come back as a space, unless it is spelled in bytes.
        first, *others = text.split(SPACE_MARK)
        ids = self.processor.encode(first)
        for other in others:
            after_nul = self.processor.encode("\0" + other)
            ids += self._space_mark + after_nul[after_nul.index(self._nul) + 1 :]
        return ids

    def _decode_pieces(self, ids: list[int], starts_text: bool) -> str:
        return self.processor.decode(ids) if starts_text else self.processor.decode([self._nul, *ids])[1:]


class PretrainedTokenizer(SubwordTokenizer):
    """A pretrained model's own. It may normalise text and lose line breaks, and decoding drops unknown characters."""

    def __init__(self, definition: str, closes_up_spaces: bool, sentinels: int = SENTINELS) -> None:
        import tokenizers

        self.backend = tokenizers.Tokenizer.from_str(definition)
        self.closes_up_spaces = closes_up_spaces
        ids = self.backend.get_vocab()
        super().__init__(sorted(ids, key=ids.__getitem__), sentinels)

    def _encode(self, texts: list[str]) -> list[list[int]]:
        batch = (encoding.ids for encoding in self.backend.encode_batch_fast(texts))
        # A vocabulary of whole words can match the name of a special id, and no text may end a sequence.
        return [ids if min(ids, default=UNKNOWN) > EOS else [max(each, UNKNOWN) for each in ids] for ids in batch]

    def spans(self, text: str) -> list[tuple[int, int]]:
        return self.backend.encode(text).offsets

    def _decode_pieces(self, ids: list[int], starts_text: bool) -> str:
        # The library removes the space before the first piece, so in mid-text another piece goes first.
        lead = [] if starts_text else [FIRST_PIECE]
        text = self.backend.decode(lead + [token for token in ids if token != UNKNOWN])
        text = text.removeprefix(self.backend.decode(lead))
        for loose in _LOOSE_SPACES if self.closes_up_spaces else ():
            text = text.replace(loose, loose.strip())
        return text


class PythonTokenizer(SubwordTokenizer):
    """One that only transformers' own code can run. Its ids follow our special ones."""

    def __init__(self, theirs: Any, sentinels: int = SENTINELS) -> None:
        self._theirs, self._lock = theirs, threading.Lock()
        names = {token: name for name, token in theirs.get_vocab().items()}
        super().__init__([names.get(token, "") for token in range(-FIRST_PIECE, max(names) + 1)], sentinels)

    def _encode(self, texts: list[str]) -> list[list[int]]:
        with self._lock:  # transformers changes a tokenizer's settings on each call
            unknown, options = self._theirs.unk_token_id, {"add_special_tokens": False, "split_special_tokens": True}
            batch = [self._theirs(text, **options, verbose=False)["input_ids"] for text in texts]
        return [[UNKNOWN if token == unknown else token + FIRST_PIECE for token in ids] for ids in batch]

    def spans(self, text: str) -> list[tuple[int, int]]:
        raise InputError("this tokenizer does not say where its tokens stand, which spans and tags need.")

    def _decode_pieces(self, ids: list[int], starts_text: bool) -> str:
        return self._theirs.decode([token - FIRST_PIECE for token in ids if token != UNKNOWN], skip_special_tokens=True)


def train_tokenizer(texts: Iterable[str], kind: str, vocab_size: int, folder: Path, lowercase: bool = False) -> None:
    """`vocab_size` counts pieces, without the sentinels. Too little text gives fewer."""
    if kind not in KINDS:
        raise InputError(f'unknown tokenizer.kind "{kind}". {suggestion(kind, KINDS)}')
    folder.mkdir(parents=True, exist_ok=True)
    texts = map(str.lower, texts) if lowercase else texts
    if kind == "words":
        if not (words := most_common_words(texts, vocab_size)):
            raise InputError(_NO_TEXT)
        _write_json(folder / _WORDS_FILE, {"words": words})
    elif kind != "bytes":
        (folder / _MODEL_FILE).write_bytes(_train_pieces(list(_sentences(texts)), kind, vocab_size))
    _write_json(folder / _KIND_FILE, {"kind": kind, "lowercase": lowercase})


def join_tokenizers(source: Path, target: Path, source_size: int | None, folder: Path) -> None:
    """One for inputs and one for targets. A model keeps `source_size` rows for the first, or else one for each id."""
    for side, prefix in ((source, _OF_SOURCE), (target, "")):
        for path in side.iterdir():
            if _is_own_file(path.name):
                shutil.copyfile(path, folder / f"{prefix}{path.name}")
    _write_json(folder / _KIND_FILE, _read_json(target / _KIND_FILE) | {"source_size": source_size})


def copy_pretrained_tokenizer(
    location: str | Path,
    revision: str | None,
    folder: Path,
    framing: dict[str, Any] | None = None,
    keeps_ids: bool = True,
) -> None:
    """`location` is a name on the hub or a folder. The copy loads without the hub.

    `framing` is that of a wrapped model, whose tokenizer alone still needs transformers. Pretrained weights need the
    ids that they were trained with. Without `keeps_ids` any tokenizer will do, and its pieces are numbered anew.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if (exported := Path(location) / OWN_FOLDER).is_absolute() and exported.is_dir():
        copy_tokenizer(exported, folder)
        return
    pretrained_model = open_tokenizer(str(location), revision)
    if framing:
        _save_for_transformers(pretrained_model, folder)
        _write_json(folder / _KIND_FILE, {"kind": "wrapped", "framing": framing})
    elif not keeps_ids and not is_like_t5_or_bert(pretrained_model):
        require_pieces(pretrained_model, str(location))
        _copy_renumbered(pretrained_model, folder)
    elif type(pretrained_model).__name__ == "ByT5Tokenizer":
        require_no_added_tokens(pretrained_model, str(location))
        _write_json(folder / _KIND_FILE, {"kind": "bytes"})
    else:
        definition, closes_up_spaces = read_pretrained_tokenizer(pretrained_model, str(location))
        _write_json(folder / _PRETRAINED_FILE, definition)
        _write_json(folder / _KIND_FILE, {"kind": "released", "closes_up_spaces": closes_up_spaces})


def _copy_renumbered(theirs: Any, folder: Path) -> None:
    try:
        definition = json.loads(theirs.backend_tokenizer.to_str())
    except Exception:  # it has no backend, or one with parts in Python, for which the library has no error of its own
        _save_for_transformers(theirs, folder)
        _write_json(folder / _KIND_FILE, {"kind": "python"})
        return
    _write_json(folder / _PRETRAINED_FILE, renumbered(definition))
    closes_up_spaces = definition["model"]["type"] != "BPE" and bool(theirs.clean_up_tokenization_spaces)
    _write_json(folder / _KIND_FILE, {"kind": "released", "closes_up_spaces": closes_up_spaces})


def _save_for_transformers(theirs: Any, folder: Path) -> None:
    with TemporaryDirectory() as saved:  # a step's folder has none inside it
        theirs.save_pretrained(saved)
        for path in filter(Path.is_file, Path(saved).iterdir()):
            shutil.copyfile(path, folder / f"{_OF_WRAPPED}{path.name}")


def _open_with_transformers(folder: Path, prefix: str) -> Any:
    with TemporaryDirectory() as named:
        for path in folder.glob(f"{prefix}{_OF_WRAPPED}*"):
            shutil.copyfile(path, Path(named, path.name.removeprefix(prefix + _OF_WRAPPED)))
        return open_tokenizer(named, None)


def _is_own_file(name: str) -> bool:
    return name in _FILES or name.startswith(_OF_WRAPPED)


def copy_tokenizer(source: Path, folder: Path) -> None:
    """Without what else a step's folder holds."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in source.iterdir():
        if _is_own_file(path.name.removeprefix(_OF_SOURCE)):
            shutil.copyfile(path, folder / path.name)


def load_tokenizer(folder: Path, sentinels: int = SENTINELS) -> Tokenizer:
    """The sentinels follow the pieces, so their number changes no piece's id."""
    tokenizer, saved = _load_one(folder, "", sentinels), _read_json(folder / _KIND_FILE)
    if "source_size" in saved:
        tokenizer.source = _load_one(folder, _OF_SOURCE, SENTINELS)
        tokenizer.source_size = saved["source_size"] or tokenizer.source.vocabulary.size
    return tokenizer


def _load_one(folder: Path, prefix: str, sentinels: int) -> Tokenizer:
    saved = _read_json(folder / f"{prefix}{_KIND_FILE}")
    tokenizer: Tokenizer
    if saved["kind"] == "bytes":
        tokenizer = ByteTokenizer(sentinels)
    elif saved["kind"] == "words":
        tokenizer = WordTokenizer(_read_json(folder / f"{prefix}{_WORDS_FILE}")["words"], sentinels)
    elif saved["kind"] == "wrapped":
        framing = SpecialTokens.from_json(saved["framing"])
        kind = ChatTokenizer if framing.is_chat else HuggingFaceTokenizer
        tokenizer = kind(_open_with_transformers(folder, prefix), framing)
    elif saved["kind"] == "python":
        tokenizer = PythonTokenizer(_open_with_transformers(folder, prefix), sentinels)
    elif saved["kind"] == "released":
        definition = (folder / f"{prefix}{_PRETRAINED_FILE}").read_text(encoding="utf-8")
        tokenizer = PretrainedTokenizer(definition, saved["closes_up_spaces"], sentinels)
    else:
        tokenizer = PieceTokenizer((folder / f"{prefix}{_MODEL_FILE}").read_bytes(), sentinels)
    tokenizer.lowercases = saved.get("lowercase", False)
    return tokenizer


def _read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes())


def _write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content), encoding="utf-8")


def _sentences(texts: Iterable[str]) -> Iterator[str]:
    """The texts in short parts, cut at a space where there is one."""
    for text in texts:
        # The trainer drops any sentence with U+2585, which it uses for unknown characters.
        text, start = text.replace("\u2585", " "), 0
        while start < len(text):
            end = start + _SENTENCE
            space = text.rfind(" ", start + 1, end) if end < len(text) else -1
            if (part := text[start : end if space < 0 else space]).strip():
                yield part
            start = end if space < 0 else space + 1


def _train_pieces(sentences: list[str], kind: str, vocab_size: int) -> bytes:
    from sentencepiece import SentencePieceTrainer

    if vocab_size < MIN_VOCAB_SIZE:
        raise InputError(f"tokenizer.vocab_size is {vocab_size}, but must be at least {MIN_VOCAB_SIZE}.")
    if not sentences:
        raise InputError(_NO_TEXT)
    model = io.BytesIO()  # given a path instead, the trainer would write that path into the model
    try:
        SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=model,
            model_type=kind,
            vocab_size=vocab_size,
            hard_vocab_limit=False,
            max_sentence_length=4 * _SENTENCE,  # bytes
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            byte_fallback=True,
            pad_id=PAD,
            eos_id=EOS,
            unk_id=UNKNOWN,
            bos_id=-1,
            num_threads=1,
            minloglevel=2,
        )
    except RuntimeError as error:
        if "smaller than required_chars" not in str(error):
            raise
        needed = _BYTE_PIECES + len({character for sentence in sentences for character in sentence}) + 1
        raise InputError(
            f"tokenizer.vocab_size is {vocab_size}, too small for the many different characters of this text. "
            f"Raise it to {needed} or more, or set tokenizer.kind: bytes."
        ) from None
    return model.getvalue()

"""Text to tokens."""

import hashlib
import heapq
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from benchmark.data import reviews
from benchmark.data.files import Files, content_hash
from benchmark.data.reading import blamed_on, records, text_pairs
from benchmark.data.token_store import write_tokens
from benchmark.data.tokenizer import load_tokenizer, train_tokenizer
from benchmark.errors import InputError
from benchmark.experiment.settings import TokenizerSettings
from benchmark.steps.job import Job

TEXTS = "texts.jsonl"
FEWEST_CORPUS_TOKENS = 16
HELD_OUT_SHARE, MOST_HELD_OUT = 0.1, 1000


def extract_reviews(job: Job) -> dict[str, Any]:
    reviews.extract(job.folder)
    return {}


def make_tokenizer(job: Job) -> dict[str, Any]:
    settings = TokenizerSettings(**job.spec["tokenizer"])
    texts: list[str] = []
    for spec, context in zip(job.spec["sources"], job.context.get("sources", []), strict=True):
        source = _Source(job, spec, context)
        with blamed_on(source.place):
            found = source.documents() if "text" in spec else chain.from_iterable(source.pairs())
            texts += _first_characters(found, settings.characters // len(job.spec["sources"]))
            source.check_unchanged()
    train_tokenizer(texts, settings.kind, settings.vocab_size, job.folder)
    return {"vocabulary_size": load_tokenizer(job.folder).vocabulary.size}


def tokenize_corpus(job: Job) -> dict[str, Any]:
    tokenizer, limit = load_tokenizer(job.input("tokenizer")), job.spec["tokens"]
    source = _Source(job, job.spec["source"], job.context["source"])
    with blamed_on(source.place), write_tokens(job.folder, "corpus") as corpus:
        for document in source.documents():
            corpus.add(tokenizer.encode([document])[0][: None if limit is None else limit - corpus.tokens])
            if corpus.tokens == limit:
                break
        source.check_unchanged()
        if corpus.tokens < FEWEST_CORPUS_TOKENS:
            raise InputError(f"the corpus has only {corpus.tokens} tokens. Give it more text.")
    return {"tokens": corpus.tokens, "documents": corpus.sequences}


def tokenize_examples(job: Job) -> dict[str, Any]:
    tokenizer, part = load_tokenizer(job.input("tokenizer")), job.spec["part"]
    source = _Source(job, job.spec["source"], job.context["source"])
    with (
        blamed_on(source.place),
        write_tokens(job.folder, "inputs") as inputs,
        write_tokens(job.folder, "targets") as targets,
        (job.folder / TEXTS).open("w", encoding="utf-8") as texts,
    ):
        held_out = set() if part == "all" else _held_out(text for text, _ in source.pairs())
        for row, (text, target) in enumerate(source.pairs()):
            if part == "all" or (_hash(text) in held_out) == (part == "held_out"):
                for store, tokens in zip((inputs, targets), tokenizer.encode([text, target]), strict=True):
                    store.add(tokens)
                texts.write(json.dumps({"id": row, "input": text, "references": [target]}) + "\n")
        source.check_unchanged()
    return {"examples": inputs.sequences}


class _Source:
    def __init__(self, job: Job, spec: dict[str, Any], context: dict[str, Any]) -> None:
        found = context["files"]
        folder = job.input("reviews") if found["packaged"] else Path()
        self._files = Files(tuple(folder / path for path in found["paths"]), found["columns"])
        self._spec, self._encoding = spec, spec.get("encoding", "utf-8")
        self.place: str = context["place"]

    def documents(self) -> Iterator[str]:
        column = self._spec["text"]
        texts = (record.values[column] for _, record in records(self._files, [column], self._encoding))
        return (text for text in texts if text.strip())

    def pairs(self) -> Iterator[tuple[str, str]]:
        return text_pairs(self._files, self._spec["input"], self._spec["target"], self._spec["labels"], self._encoding)

    def check_unchanged(self) -> None:
        """Otherwise new text would be stored under the old text's id."""
        for path, (_, expected) in zip(self._files.paths, self._spec.get("contents", []), strict=False):
            if content_hash(path) != expected:
                raise InputError(f"{path} changed while it was being read. Run the command again.")


def _first_characters(texts: Iterable[str], room: int) -> Iterator[str]:
    for text in texts:
        yield text[: max(room, 1)]
        room -= len(text)
        if room <= 0:
            return


def _held_out(inputs: Iterable[str]) -> set[bytes]:
    """Chosen by hash, so that an input which is repeated falls on one side only."""
    distinct = set(map(_hash, inputs))
    if len(distinct) < 2:
        raise InputError("tuning holds out a part of the training data, but it has only one input. Add examples.")
    return set(heapq.nsmallest(max(1, min(MOST_HELD_OUT, round(HELD_OUT_SHARE * len(distinct)))), distinct))


def _hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=8).digest()

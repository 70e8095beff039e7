"""A corpus as tokens, and the search in them for a task's scored examples with their answers."""

import pickle
from collections.abc import Iterator, Mapping
from dataclasses import field, replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from benchmark.atomic import UNFINISHED
from benchmark.canonical import UNHASHED
from benchmark.data.conversations import Conversation
from benchmark.data.corpus.contamination import AnsweredExample, Search, Words, answer_variants, words
from benchmark.data.corpus.text_pool import TextPool
from benchmark.data.token_store import StoredTokens
from benchmark.data.tokenizers.base import Tokenizer
from benchmark.data.tokenizers.subwords import load_tokenizer
from benchmark.errors import InputError, blamed_on
from benchmark.steps.source import RowId, Source, SourceSpec
from benchmark.steps.step import Job, Result, Spec
from benchmark.tasks import templates

TOKENS_PER_HELD_OUT = 10  # so that a small corpus keeps most of its text
_MOST_BYTES_A_TOKEN = 6  # as a rule


class CorpusResult(Result):
    tokens: int
    documents: int
    cleaning: Mapping[str, Any] | None = None
    """The report of C4's rules."""
    dropped: Mapping[str, int] | None = None
    """Documents, by `dedup` and by `filter`."""
    bytes: int | None = None
    """Of its text, up to a limit in bytes."""
    bytes_per_token: float | None = None


class CorpusSpec(Spec[CorpusResult]):
    action, result_type, cleaned_as = "corpus", CorpusResult, "prepared data"

    source: SourceSpec
    tokens: int | None
    bytes: int | None = None
    """A limit in place of `tokens`."""
    held_out: int = 0
    """Tokens to read beyond `bytes`, since training leaves out as many."""

    def run(self, job: Job) -> CorpusResult:
        from benchmark.data.corpus.writing import ByteLimit, write_corpus

        source = Source(job, self.source, 2 * (self.bytes or 0) or _MOST_BYTES_A_TOKEN * (self.tokens or 2**24))
        in_bytes = ByteLimit(self.bytes, self._held_out_after) if self.bytes else None
        with blamed_on(source.place):
            try:
                found = write_corpus(
                    source.documents_from, job.input("tokenizer"), job.folder, self.tokens, source.cleaner, in_bytes
                )
            except InputError as error:
                if source.filter and (count := source.filter.dropped(None).get("filter")):
                    raise InputError(f"{error} Its filter had dropped {count:,} documents.") from None
                raise
            source.check_unchanged()
        result = CorpusResult(**found)
        if not source.filter:
            return result
        used = result.cleaning["pages_read"] if result.cleaning else result.documents
        return replace(result, dropped=source.filter.dropped(used if self.is_cut(result) else None))

    def is_cut(self, result: CorpusResult) -> bool:
        return result.bytes == self.bytes if self.bytes else result.tokens == self.tokens

    def _held_out_after(self, tokens: int) -> int:
        return min(self.held_out, tokens // (TOKENS_PER_HELD_OUT - 1))


_PART_TOKENS = 2**19
_TOKENS_A_WORD = 16
"""At most, on average: parts overlap by so many for each word that an example can span."""

Key = tuple[str, RowId]


class InCorpus(TypedDict):
    examples: int
    rows: list[RowId]


class ContaminationResult(Result):
    sets: Mapping[str, InCorpus]


class ContaminationSpec(Spec[ContaminationResult]):
    action, result_type = "contamination", ContaminationResult

    sets: Mapping[str, SourceSpec]
    corpus: str = field(metadata=UNHASHED)

    def run(self, job: Job) -> ContaminationResult:
        tokenizer, sizes = load_tokenizer(job.input("tokenizer")), {}
        examples: list[tuple[Key, AnsweredExample]] = []
        for name, spec in self.sets.items():
            source = Source(job, spec)
            with blamed_on(source.place):
                own = list(_solved(source, tokenizer))
                source.check_unchanged()
            examples += [((name, row), solved) for row, solved in own]
            sizes[name] = len({row for row, _ in own})
        search, corpus = Search(examples), StoredTokens(job.input("corpus"), "corpus")
        # In a file, so that each process loads it once.
        (kept := job.folder / f"search{UNFINISHED}").write_bytes(pickle.dumps((search, job.input("tokenizer"))))
        parts, look = _parts(corpus, _TOKENS_A_WORD * search.reach), partial(_found_in, kept, job.input("corpus"))
        with TextPool(in_processes=True) as processes:
            found = sorted(set(processes.map(look, parts, lambda _: _PART_TOKENS)))
        _loaded.cache_clear()
        rows = {name: [row for owner, row in found if owner == name] for name in sizes}
        return ContaminationResult(sets={name: InCorpus(examples=sizes[name], rows=rows[name]) for name in sizes})


def _parts(corpus: StoredTokens, overlap: int) -> Iterator[tuple[int, int]]:
    """The first document of each, and the one after its last. No example is lost between two."""
    for start in range(0, len(corpus.tokens), _PART_TOKENS):
        first, inside, last = np.searchsorted(
            corpus.ends, [start, start + _PART_TOKENS, start + _PART_TOKENS + overlap], "right"
        )
        if first < inside:  # or the next part has the same long document
            yield int(first), int(last) + 1


def _found_in(search_file: Path, folder: Path, parts: list[tuple[int, int]]) -> list[Key]:
    (search, tokenizer), corpus = _loaded(search_file), StoredTokens(folder, "corpus")
    return [key for part in parts for key in search.found_in(_documents(corpus, tokenizer, *part))]


@cache
def _loaded(search_file: Path) -> tuple[Search[Key], Tokenizer]:
    search, tokenizer = pickle.loads(search_file.read_bytes())
    return search, load_tokenizer(tokenizer)


def _solved(source: Source, tokenizer: Tokenizer) -> Iterator[tuple[RowId, AnsweredExample]]:
    """The texts pass through the tokenizer too, so that they lose what the corpus has lost."""
    template = source.template
    columns = templates.columns(template.input)
    for row, example in source.placed_examples(training=False):
        stored = templates.fill(template.target, example.values)  # a label may be written as its number
        asked = [example.values[each] for each in columns]
        if isinstance(example.input, Conversation):  # a corpus would not name the speakers as we do
            asked = [example.input.messages[-1].content]
        for inputs, answer in answer_variants(asked, [*example.references, stored]):
            texts = [*inputs, answer]
            *pieces, last = kept = [words(tokenizer.known_text(ids)) for ids in tokenizer.encode_arrays(texts)]
            # What is left of a text that is mostly unknown to the tokenizer could be any text.
            is_known = all(2 * len(own) >= len(words(text)) for own, text in zip(kept, texts, strict=True))
            # An answer with no words, such as +, would count as found beside any input.
            yield (
                row,
                AnsweredExample(pieces, last) if is_known and (last or not answer.strip()) else AnsweredExample([], []),
            )


def _documents(corpus: StoredTokens, tokenizer: Tokenizer, first: int, last: int) -> Iterator[Words]:
    bounds = np.concatenate([corpus.ends[first - 1 : first] if first else [0], corpus.ends[first:last]])
    tokens = corpus.read(int(bounds[0]), int(bounds[-1]))
    return (words(tokenizer.known_text(tokens[low:high])) for low, high in pairwise(bounds - bounds[0]))

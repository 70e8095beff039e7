"""Records from CoNLL's columns: a word and its tag on each line, and an empty line after each sentence."""

import json
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

from benchmark.data.entities import TAG
from benchmark.data.readers.columns import Nested, locate
from benchmark.data.readers.text_files import MAX_LINES, MAX_RECORD, read_lines, too_large
from benchmark.errors import InputError

NAMES = ("tokens", "tags")
_TOP_LINES = 200

Sentence = list[tuple[int, list[str]]]


def is_conll(path: Path, encoding: str) -> bool:
    """Most of its first lines have an entity's tag, or O, after their first column."""
    lines = [_cells(text) for _, text in islice(read_lines(path, encoding), _TOP_LINES)]
    words = [cells for cells in lines if cells and not _is_remark(cells)]
    return sum(any(map(TAG.fullmatch, cells[1:])) for cells in words) > 0.8 * len(words)


def read_conll(
    path: Path, columns: Sequence[str], optional: Sequence[str], encoding: str, nested: Collection[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    positions = locate(NAMES, columns, optional, str(path))
    layout = None
    for sentence in _sentences(path, encoding):
        word, tag, width = layout = layout or _layout(sentence[0][1])
        for line, cells in sentence:
            if len(cells) != width or not TAG.fullmatch(cells[tag]):
                raise InputError(
                    f"{path}:{line}: each word needs a line of {width} columns, with a tag such as O or B-PER in "
                    f"column {tag + 1}. Correct the line."
                )
        sides = [[cells[position] for _, cells in sentence] for position in (word, tag)]
        yield sentence[0][0], {name: _cell(sides[at], name in nested) for name, at in positions.items()}


def _cell(items: list[str], may_nest: bool) -> str:
    return Nested(json.dumps(items, ensure_ascii=False)) if may_nest else " ".join(items)


def _layout(first: list[str]) -> tuple[int, int, int]:
    """The positions of the word and the tag, and the number of columns.

    In CoNLL-2003, tags of phrases come before those of entities. Where words are numbered, as in GermEval, tags of
    nested entities come after them.
    """
    tags = [position for position, cell in enumerate(first) if position and TAG.fullmatch(cell)]
    if first[0] in ("0", "1") and tags[:1] == [2] and first[1] != "CD":  # CD is a number's part of speech
        return 1, 2, len(first)
    return 0, tags[-1] if tags else max(1, len(first) - 1), max(2, len(first))


def _sentences(path: Path, encoding: str) -> Iterator[Sentence]:
    sentence: Sentence = []
    characters = 0
    for line, text in read_lines(path, encoding):
        if not (cells := _cells(text)):
            yield from [sentence] * bool(sentence)
            sentence, characters = [], 0
        elif not _is_remark(cells):
            sentence.append((line, cells))
            if (characters := characters + len(text)) >= MAX_RECORD or len(sentence) >= MAX_LINES:
                raise too_large(path, sentence[0][0])
    yield from [sentence] * bool(sentence)


def _cells(text: str) -> list[str]:
    """A no-break space may be a word, or part of one."""
    return list(filter(None, (cell.strip(" \t\r\n") for cell in text.split("\t" if "\t" in text.strip() else " "))))


def _is_remark(cells: list[str]) -> bool:
    """Unlike a hashtag, it has no tag."""
    return cells[0] == "-DOCSTART-" or (cells[0].startswith("#") and not any(map(TAG.fullmatch, cells[1:])))

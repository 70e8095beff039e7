"""Named entities: as a tag for each word, and as the text that a model writes. Imports nothing heavy."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from benchmark.data.spelling import normal_form

OUTSIDE = "O"
NO_ENTITY = "none"
TYPE_NAME = re.compile(r"(?:[a-zA-Z0-9_-]|[^\x00-\x7f\s])+")  # \w lacks the vowel signs of scripts such as Hindi's
PLACES = {"B": "B", "I": "I", "S": "B", "U": "B", "E": "I", "L": "I"}
"""What a tag's first letter is in BIO. The others are of BIOES and BILOU."""
TAG = re.compile(rf"{OUTSIDE}|[{''.join(PLACES)}]-\S+")
_NEXT_ENTITY = re.compile(rf";\s*(?={TYPE_NAME.pattern}: )")


class Mark(NamedTuple):
    """The characters of an entity, or of an answer, which has no type."""

    start: int
    end: int
    type: str = ""


def tag_names(types: Sequence[str]) -> tuple[str, ...]:
    """In the order in which the hub's data sets number them."""
    return (OUTSIDE, *(f"{place}-{name}" for name in types for place in "BI"))


def word_spans(text: str) -> list[tuple[int, int]]:
    return [word.span() for word in re.finditer(r"\S+", text)]


def marks_from_tags(words: Iterable[tuple[int, int]], tags: Iterable[str]) -> list[Mark]:
    """As in CoNLL's script, an I that continues nothing starts an entity."""
    marks: list[Mark] = []
    open_type = None
    for (start, end), tag in zip(words, tags, strict=True):
        place, _, name = tag.partition("-")
        if place == "I" and name == open_type:
            marks[-1] = marks[-1]._replace(end=end)
        elif tag != OUTSIDE:
            marks.append(Mark(start, end, name))
        open_type = name or None
    return marks


def tags_from_marks(words: Sequence[tuple[int, int]], marks: Iterable[Mark]) -> list[str]:
    tags = [OUTSIDE] * len(words)
    for mark in marks:
        inside = [number for number, (start, end) in enumerate(words) if start < mark.end and end > mark.start]
        for number in inside:
            tags[number] = f"{'B' if number == inside[0] else 'I'}-{mark.type}"
    return tags


def written(text: str, marks: Iterable[Mark]) -> str:
    """As in "person: Ada Lovelace; location: London"."""
    return "; ".join(f"{mark.type}: {text[mark.start : mark.end]}" for mark in marks) or NO_ENTITY


def parse_entities(text: str) -> Counter[tuple[str, str]]:
    """Types and words. Spaces do not count, since tokenizers move them; what has no type is one wrong entity."""
    if text.strip().casefold() in ("", NO_ENTITY):
        return Counter()
    parts = (part.partition(":") for part in _NEXT_ENTITY.split(normal_form(text)))
    return Counter((name.strip().casefold(), "".join(words.split())) for name, _, words in parts)

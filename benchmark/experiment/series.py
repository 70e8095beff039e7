"""A step's inputs of one kind, such as its tasks' examples: `examples`, `examples.1`, `examples.2`."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")


def nth(name: str, number: int) -> str:
    return f"{name}.{number}" if number else name


def numbered(name: str, items: Iterable[T]) -> dict[str, T]:
    return {nth(name, number): item for number, item in enumerate(items)}


def series(inputs: Mapping[str, T], name: str) -> list[T]:
    found: list[T] = []
    while (key := nth(name, len(found))) in inputs:
        found.append(inputs[key])
    return found

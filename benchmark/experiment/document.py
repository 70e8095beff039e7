"""YAML as a tree whose nodes know where they were written.

Scalars stay text until a setting says what they are, so `1e-3` is a rate and `no` can name an arm.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from benchmark.errors import InputError
from lightning_modules.checks import suggestion

MAX_BYTES = 2**20
MAX_DEPTH = 20
MAX_NODES = 200_000
_QUOTE_HINT = 'Text that holds ": " or starts with "{" needs quotes.'
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_PLAIN_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|timestamp|value|yaml|merge|seq|map)")


@dataclass(frozen=True)
class Node:
    value: "str | list[Node] | dict[str, Node]"
    place: str
    folder: Path
    """What a relative path starts from."""
    is_null: bool = False
    owner: str = ""
    """The arm or task that this belongs to, for messages."""

    def message(self, text: str) -> str:
        return ": ".join(part for part in (self.place, self.owner, text) if part)

    def error(self, text: str) -> InputError:
        return InputError(self.message(text))

    def owned_by(self, owner: str) -> "Node":
        return self if owner == self.owner else replace(self, owner=owner)

    def text(self, what: str) -> str:
        if not isinstance(self.value, str):
            raise self.error(f"{what} must be a single value, not a list or mapping. {_QUOTE_HINT}")
        if not self.value.strip():
            raise self.error(f"{what} is empty. Give it a value, or remove it.")
        if found := _UNPRINTABLE.search(self.value):
            raise self.error(
                f"{what} holds the unprintable character {found[0]!r}. Remove it; "
                "a path with backslashes needs single quotes or none."
            )
        return self.value

    def name(self, what: str) -> str:
        """Text on one line, so that it reads the same in every table."""
        return " ".join(self.text(what).split())

    def choice(self, what: str, known: Iterable[str]) -> str:
        """One of `known`, in whatever letter case it was typed."""
        name, options = self.text(what).strip(), list(known)
        matches = [name] if name in options else [option for option in options if option.lower() == name.lower()]
        if len(matches) != 1:
            raise self.error(f'unknown {what} "{name}". {suggestion(name, options)}')
        return matches[0]

    def items(self) -> "list[Node]":
        """A single value is a list of one."""
        if isinstance(self.value, list):
            return [item.owned_by(self.owner) for item in self.value]
        return [] if self.is_null else [self]

    def listed(self) -> "list[Node]":
        """As `items`, but a single value is cut at its commas."""
        if self.is_null or not isinstance(self.value, str):
            return self.items()
        return [replace(self, value=part) for part in self.value.split(",") if part.strip()]

    def mapping(self, what: str) -> "dict[str, Node]":
        if self.is_null:
            return {}
        if not isinstance(self.value, dict):
            raise self.error(f'{what} must be a mapping: write "key: value", with a space after the colon and no "-".')
        return {key: node.owned_by(self.owner) for key, node in self.value.items()}

    def fields(self, what: str, known: Iterable[str]) -> "dict[str, Node]":
        """A mapping with fixed keys. Those that are null are left out."""
        found: dict[str, Node] = {}
        for typed, node in self.mapping(what).items():
            key = replace(node, value=typed).choice(f"key of {what}", known)
            if key in found:
                raise node.error(f'"{key}" is given twice. Remove one.')
            found[key] = node
        return {key: node for key, node in found.items() if not node.is_null}


def read_document(path: Path, name: str) -> Node:
    try:
        with path.open("rb") as file:
            source = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}. Give the path of an experiment file.") from None
    if len(source) > MAX_BYTES:
        raise InputError(f"{name}: an experiment file may hold at most 1 MB. Use a grid for many arms.")
    return parse(source, name, path.resolve().parent)


def parse(source: str | bytes, name: str, folder: Path, *, numbered: bool = True) -> Node:
    def place(mark: yaml.Mark | None) -> str:
        return f"{name}:{mark.line + 1}" if mark and numbered else name

    def convert(node: yaml.Node, where: str, depth: int) -> Node:
        _check_size(depth, nodes, where)
        if not _PLAIN_TAG.fullmatch(node.tag):
            raise InputError(f'{where}: the YAML tag "{node.tag}" means nothing here. Remove it, or put it in quotes.')
        if isinstance(node, yaml.ScalarNode):
            return Node(node.value, where, folder, is_null=node.tag.endswith(":null"))
        if isinstance(node, yaml.SequenceNode):
            return Node([convert(item, place(item.start_mark), depth + 1) for item in node.value], where, folder)
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for key, value in node.value:
            child = convert(value, place(key.start_mark), depth + 1)
            if not isinstance(key, yaml.ScalarNode):
                raise child.error(f"a key must be plain text. {_QUOTE_HINT}")
            if key.tag.endswith(":merge"):
                for base in reversed(child.items()):
                    merged |= base.mapping("what << merges")
            elif key.value in own:
                raise child.error(f'"{key.value}" is given twice, first at {own[key.value].place}. Remove one.')
            else:
                own[key.value] = child
        return Node(merged | own, where, folder)

    nodes = count()
    try:
        root = yaml.compose(source, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        fix = f"Check the brackets, and indent with spaces. {_QUOTE_HINT}"
        if error.problem_mark and "\N{NO-BREAK SPACE}" in (error.problem_mark.buffer or ""):
            fix += " The text has no-break spaces, as pasted text often does: replace them with plain ones."
        raise InputError(f"{place(error.problem_mark)}: this is not valid YAML: {error.problem}. {fix}") from None
    except yaml.YAMLError:
        raise InputError(f"{name}: this is not plain text in UTF-8. Save the file as UTF-8.") from None
    except (ValueError, OverflowError):
        raise InputError(f"{name}: an escape in double quotes names no character. Use single quotes.") from None
    except RecursionError:
        raise InputError(f"{name}: nested more than {MAX_DEPTH} levels deep. Flatten it.") from None
    return Node("", name, folder, is_null=True) if root is None else convert(root, name, 0)


def from_python(value: Any, place: str) -> Node:
    folder, nodes = Path.cwd(), count()

    def convert(value: Any, depth: int) -> Node:
        _check_size(depth, nodes, place)
        if isinstance(value, Mapping):
            return Node({str(key): convert(item, depth + 1) for key, item in value.items()}, place, folder)
        if isinstance(value, list | tuple | range):
            return Node([convert(item, depth + 1) for item in value], place, folder)
        return Node("null" if value is None else str(value), place, folder, is_null=value is None)

    return convert(value, 0)


def _check_size(depth: int, nodes: Iterator[int], place: str) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"{place}: nested more than {MAX_DEPTH} levels deep, or an alias holds itself. Flatten it.")
    if next(nodes) > MAX_NODES:
        raise InputError(f"{place}: more than {MAX_NODES:,} values once aliases are expanded. Use a grid instead.")

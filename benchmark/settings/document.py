"""YAML as a tree whose nodes know where they were written, with numbers and booleans as people type them."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from benchmark.errors import InputError
from lightning_modules.config.checks import suggestion

MAX_BYTES = 2**20
MAX_DEPTH = 20
MAX_NODES = 200_000
MAX_CHARACTERS = 10_000_000
MAX_FILES = 10
MAX_RUNS = 100_000
MAX_NAME = 1000


@dataclass
class Allowance:
    """What is left for an experiment, which the files that it extends draw on too."""

    bytes: int = MAX_BYTES
    nodes: int = MAX_NODES
    characters: int = MAX_CHARACTERS

    def take(self, place: str, depth: int, characters: int = 0) -> None:
        """Count one value."""
        self.nodes -= 1
        self.characters -= characters
        if depth > MAX_DEPTH:
            raise too_deep(place)
        if self.nodes < 0 or self.characters < 0:
            limit = f"{MAX_NODES:,} values" if self.nodes < 0 else f"{MAX_CHARACTERS:,} characters"
            raise InputError(f"{place}: more than {limit} once aliases are expanded. Use a grid instead.")


def too_deep(place: str) -> InputError:
    return InputError(f"{place}: nested more than {MAX_DEPTH} levels deep, or an alias holds itself. Flatten it.")


_TYPED_BY_HAND = 100_000  # bytes
_QUOTE_HINT = 'Text that holds ": " or starts with "{" needs quotes.'
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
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
    is_quoted: bool = False
    """Then it is text, whatever it looks like."""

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
            raise self.error(f"{what} is empty. Give it a value.")
        if found := UNPRINTABLE.search(self.value):
            raise self.error(
                f"{what} holds the unprintable character {found[0]!r}. Remove it; "
                "a path with backslashes needs single quotes or none."
            )
        return self.value

    def name(self, what: str) -> str:
        """Text on one line, so that it reads the same in every table."""
        return " ".join(self.text(what).split())

    def choice(self, what: str, known: Iterable[str]) -> str:
        """One of `known`, in whatever letter case and spacing it was typed, and however its accents are encoded."""
        name, options = self.text(what).strip(), known if isinstance(known, Mapping) else list(known)
        if name in options:
            return name
        folded = _folded(name)
        matches = [option for option in options if _folded(option) == folded]
        if len(matches) > 1:
            raise self.error(f'the {what} "{name}" could be "{matches[0]}" or "{matches[1]}". Spell it exactly.')
        if not matches:
            raise self.error(f'unknown {what} "{name}". {suggestion(name, islice(options, 1000))}')
        return matches[0]

    def choices(self, what: str, known: Collection[str]) -> list[str]:
        """Some of `known`. A single value is cut at its commas, except inside a known name."""
        if self.is_null or not isinstance(self.value, str):
            return [item.choice(what, known) for item in self.items()]
        parts, names, start = self.value.split(","), [], 0
        widths = sorted({name.count(",") + 1 for name in known}, reverse=True)
        while start < len(parts):
            end = start + next((n for n in widths if ",".join(parts[start : start + n]).strip() in known), 1)
            if (name := ",".join(parts[start:end])).strip():
                names.append(replace(self, value=name).choice(what, known))
            start = end
        return names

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


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).lower().split())


def read_document(path: Path, name: str, allowance: Allowance | None = None) -> Node:
    allowance = allowance or Allowance()
    try:
        with path.open("rb") as file:
            source = file.read(allowance.bytes + 1)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}. Give the path of an experiment file.") from None
    allowance.bytes -= len(source)
    if allowance.bytes < 0:
        raise InputError(
            f"{name}: an experiment file, with those that it extends, may hold at most 1 MB. Use a grid for many arms."
        )
    return parse(source, name, path.resolve().parent, allowance=allowance)


def parse(
    source: str | bytes, name: str, folder: Path, *, numbered: bool = True, allowance: Allowance | None = None
) -> Node:
    left = allowance or Allowance()

    def place(mark: Any) -> str:
        return f"{name}:{mark.line + 1}" if mark and numbered else name

    def compose(loader: Any) -> yaml.Node | None:
        # Measured first, because composing cannot be cut short, and libyaml overflows the stack on deep nesting.
        depth, trial = 0, Allowance(nodes=2 * left.nodes)  # keys count here too
        for event in yaml.parse(source, loader):
            if isinstance(event, yaml.NodeEvent):
                trial.take(place(event.start_mark), depth)
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        return yaml.compose(source, loader)

    def read() -> yaml.Node | None:
        try:
            return compose(getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        except (yaml.YAMLError, UnicodeError):
            if len(source) > _TYPED_BY_HAND:
                raise
        # PyYAML's own parser takes seven times as long as libyaml, but allows `{a:, b:{}}`.
        return compose(yaml.SafeLoader)

    def convert(node: yaml.Node, where: str, depth: int, key_length: int = 0) -> Node:
        left.take(where, depth, key_length + (len(node.value) if isinstance(node, yaml.ScalarNode) else 0))
        if not _PLAIN_TAG.fullmatch(node.tag):
            raise InputError(f'{where}: the YAML tag "{node.tag}" means nothing here. Remove it, or put it in quotes.')
        if isinstance(node, yaml.ScalarNode):
            return Node(node.value, where, folder, is_null=node.tag.endswith(":null"), is_quoted=bool(node.style))
        if isinstance(node, yaml.SequenceNode):
            return Node([convert(item, place(item.start_mark), depth + 1) for item in node.value], where, folder)
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for key, value in node.value:
            child = convert(value, place(key.start_mark), depth + 1, len(key.value))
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

    try:
        root = read()
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in (error.problem or ""):  # libyaml looks ahead, and can meet its own limit first
            raise too_deep(place(error.problem_mark)) from None
        fix = f"Check the brackets, and indent with spaces. {_QUOTE_HINT}"
        if error.problem_mark and "\N{NO-BREAK SPACE}" in (error.problem_mark.buffer or ""):
            fix += " The text has no-break spaces, as pasted text often does: replace them with plain ones."
        raise InputError(f"{place(error.problem_mark)}: this is not valid YAML: {error.problem}. {fix}") from None
    except yaml.YAMLError:
        raise InputError(f"{name}: this is not plain text in UTF-8. Save the file as UTF-8.") from None
    except (ValueError, OverflowError):
        raise InputError(f"{name}: an escape in double quotes names no character. Use single quotes.") from None
    return Node("", name, folder, is_null=True) if root is None else convert(root, name, 0)


def from_python(value: Any, place: str) -> Node:
    folder, allowance = Path.cwd(), Allowance()

    def convert(value: Any, depth: int) -> Node:
        allowance.take(place, depth, len(value) if isinstance(value, str) else 0)
        if isinstance(value, Mapping):
            return Node({str(key): convert(item, depth + 1) for key, item in value.items()}, place, folder)
        if isinstance(value, list | tuple | range):
            return Node([convert(item, depth + 1) for item in value], place, folder)
        text = "null" if value is None else str(value)
        return Node(text, place, folder, is_null=value is None, is_quoted=isinstance(value, str))

    return convert(value, 0)


LARGEST_WHOLE = 10**18
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def read_number(node: Node, what: str) -> float:
    text = node.text(what)
    with suppress(ValueError):
        if math.isfinite(value := float(text)):
            return value
    raise node.error(f'{what} must be a number such as 0.15 or 1e-3, not "{text}".')


def read_integer(node: Node, what: str) -> int:
    text = node.text(what)
    if re.fullmatch(r"[1-9]\d{0,2}\.000", text):
        raise node.error(f'{what} is "{text}", which could mean {text[:-4]} or {text[:-4]}000. Write one of these.')
    with suppress(ArithmeticError):
        if abs(value := Decimal(text)) <= LARGEST_WHOLE and value == int(value):
            return int(value)
    raise node.error(f'{what} must be a whole number such as 64 or 10_000, not "{text}".')


def read_boolean(node: Node, what: str) -> bool:
    text = node.text(what)
    if text.lower() not in _SWITCHES:
        raise node.error(f'{what} must be true or false, not "{text}".')
    return _SWITCHES[text.lower()]

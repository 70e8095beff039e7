"""What the user has said of their data, and what `init` makes of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from benchmark.errors import InputError
from benchmark.init.sample import Column, Sample
from benchmark.tasks import templates


@dataclass(frozen=True)
class DataFlags:
    """Each of `inputs`, `target` and `choices` is a column or a template."""

    inputs: Sequence[str] = ()
    target: str | None = None
    choices: Sequence[str] = ()
    target_is: str | None = None
    messages: str | None = None
    text: str | None = None
    columns: Sequence[str] = ()
    labels: Sequence[str] = ()
    metrics: Sequence[str] = ()
    validation: str | None = None
    encoding: str = "utf-8"

    @property
    def named(self) -> list[str]:
        """The columns that they name."""
        given = [("--input", self.inputs), ("--choice", self.choices), ("--target", _listed(self.target))]
        named = [column for flag, texts in given for text in texts for column in columns_of(flag, text)]
        return list(dict.fromkeys([*named, *_listed(self.messages), *_listed(self.text)]))


def _listed(text: str | None) -> list[str]:
    return [] if text is None else [text]


def as_template(text: str) -> str:
    return text if "{" in text else f"{{{text}}}"


def columns_of(flag: str, text: str) -> list[str]:
    try:
        columns = templates.columns(as_template(text))
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None
    if not columns:
        raise InputError(f'{flag}: "{text}" names no column. Give a column, or a template such as "route: {{text}}".')
    return columns


def listing(columns: Sequence[Column]) -> str:
    return " and ".join(f'"{column.name}"' for column in columns)


Shape = Literal["corpus", "conversations", "entities", "choices", "instructions", "questions", "translation", "table"]


@dataclass
class Guess:
    sample: Sample
    shape: Shape = "table"
    inputs: list[Column] = field(default_factory=list)
    """For a corpus, its text."""
    target: Column | None = None
    keys: dict[str, Any] = field(default_factory=dict)
    """Of the task, as they are written."""
    reasons: dict[str, str] = field(default_factory=dict)
    """By key, for those that were guessed."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Why, by the column's name."""
    warnings: list[str] = field(default_factory=list)
    has_hidden_label: bool = False
    """The labels include -1, which only the user can make a class."""

    def set(self, key: str, value: Any, reason: str | None = None) -> None:
        self.keys[key] = value
        self.reasons |= {key: reason} if reason else {}

    def unsure(self, doubt: str) -> InputError:
        names = ", ".join(column.name for column in self.sample.columns)
        return InputError(f"{self.sample.files.paths[0]}: {doubt} The columns are: {names}.")

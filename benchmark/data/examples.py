"""A task's records as text to text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from benchmark.data import templates
from benchmark.data.records import Record
from benchmark.data.shapes import SHAPES, HiddenLabel, Row, Shape
from benchmark.errors import InputError
from benchmark.metrics.numbers import as_number

_SHOWN = 80  # characters of a bad value
_FLAT = Shape(lambda values, training: iter([Row({})]))


class Example(NamedTuple):
    input: str
    references: list[str]
    extras: Mapping[str, Any]
    group: str
    """Examples that share it are held out together."""


@dataclass(frozen=True)
class Form:
    """How records become examples."""

    input: str
    target: str
    labels: Sequence[str] | None
    shape: str | None = None
    group: str | None = None

    @property
    def columns(self) -> list[str]:
        """Those that are read."""
        named = [*templates.columns(self.input), *templates.columns(self.target), *filter(None, [self.group])]
        stored = [column for column in named if column not in self._shape.adds]
        return list(dict.fromkeys([*stored, *self._shape.needs, *self.nested]))

    @property
    def nested(self) -> tuple[str, ...]:
        return self._shape.nested

    @property
    def _shape(self) -> Shape:
        return SHAPES[self.shape] if self.shape else _FLAT

    def examples(self, records: Iterable[tuple[object, Record]], *, training: bool) -> Iterator[Example]:
        for where, record in records:
            try:
                for row in self._shape.rows(record.values, training):
                    yield self._example(record.values, row)
            except InputError as error:
                raise InputError(f"{where}:{record.line}: {error}") from None

    def check_numeric_targets(self, records: Iterable[tuple[object, Record]]) -> None:
        for where, record in records:
            for example in self.examples([(where, record)], training=False):
                if as_number(answer := example.references[0]) is None:
                    raise InputError(
                        f'{where}:{record.line}: a correlation needs targets such as 2.5, not "{answer[:_SHOWN]}". '
                        "Correct the row, or choose another metric."
                    )

    def _example(self, stored: Mapping[str, str], row: Row) -> Example:
        variants = [dict(stored)]
        for column, value in row.changes.items():
            items = [value] if isinstance(value, str) else value
            variants = [values | {column: item} for values in variants for item in items]
        references = list(dict.fromkeys(self._answer(values) for values in variants))
        text = templates.fill(self.input, variants[0])
        # A blank cell names no group.
        group = variants[0][self.group].strip() if self.group else ""
        return Example(text, references, row.extras, group or text)

    def _answer(self, values: Mapping[str, str]) -> str:
        if not (answer := templates.fill(self.target, values)).strip():
            raise InputError(f"the target {self.target} is empty. Fill it in, or remove the row.")
        return _label_word(answer, self.labels) if self.labels else answer


def _label_word(value: str, labels: Sequence[str]) -> str:
    folded, number = value.strip().casefold(), as_number(value)
    for label in labels:
        if label.casefold() == folded:
            return label
    # With labels such as 1 to 5, a 0 is a mistake and not the first class.
    by_value = {found: label for label in labels if (found := as_number(label)) is not None}
    numbered = by_value or {float(position): label for position, label in enumerate(labels)}
    if number is not None and number in numbered:
        return numbered[number]
    if number == -1:
        raise HiddenLabel("the label is -1")
    numbers = f", or a class number from 0 to {len(labels) - 1}" if not by_value else ""
    raise InputError(
        f'"{value[:_SHOWN]}" is not one of the labels ({", ".join(labels)}){numbers}. '
        "Correct the row, or the task's labels."
    )

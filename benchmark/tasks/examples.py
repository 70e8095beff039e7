"""A task's records as text to text."""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from benchmark.canonical import stored_as
from benchmark.data.entities import Mark
from benchmark.data.readers.columns import Absent, Nested, texts_of
from benchmark.data.readers.records import Record
from benchmark.data.spelling import HIDDEN, as_number, caseless_class_of, class_of
from benchmark.errors import InputError
from benchmark.tasks import templates
from benchmark.tasks.choices import list_column, options_of, reading_of, right_option
from benchmark.tasks.preprocessors import PREPROCESSORS, PROMPT, HiddenLabel, Preprocessor, Row, conversation, tagged

_BEFORE_ANSWER = re.compile(r"\banswer(?: is\b:?|:)", re.IGNORECASE)


def with_rationale(rationale: str, answer: str) -> str:
    return f"{rationale.strip()} The answer is {answer}."


def final_answer(output: str) -> str:
    """What follows the last "answer is" or "answer:", without its full stop. An output with neither is all answer."""
    *before, answer = _BEFORE_ANSWER.split(output)
    return answer.strip().removesuffix(".") if before else output


_SHOWN = 80  # characters of a bad value
_FLAT = Preprocessor(lambda values, training: iter([Row({})]))


class Example(NamedTuple):
    input: str
    references: list[str]
    extras: Mapping[str, Any]
    group: str
    """Examples that share it are held out together."""
    target: str
    """What a model learns to write: the first reference, after any rationale."""
    plain: str
    """The input without phrasing or shots."""
    template: str
    values: Mapping[str, str]
    marks: Sequence[Mark]
    """Where in the input its answer or its entities stand, for a head."""
    choices: Sequence[str] = ()
    """Its options, of which the reference is the right one."""
    place: str = ""
    """The file and line of a conversation, which a chat template may yet refuse."""


@dataclass(frozen=True)
class Template:
    """How records become examples."""

    input: str
    target: str
    labels: Sequence[str] | None
    preprocessor: str | None = field(default=None, metadata=stored_as("shape"))
    group: str | None = None
    entities: Sequence[str] | None = None
    """The types of entity. `preprocessor` is then the column of the tags."""
    phrasings: Sequence[str] | None = None
    """Each example takes one of them in place of `input`."""
    words: Sequence[str] | None = None
    """In place of `labels`, in the references."""
    rationale: str | None = None
    extractive: bool = False
    """Find the answer in the input."""
    other_targets: Sequence[str] | None = None
    """Further references. A row may leave them blank."""
    choices: Sequence[str] | None = None
    """A template for each option, or one that names a column with a list of them."""
    target_is: str | None = None
    """How the target names the right option. Unset, `with_reading` must find it before any example is made."""
    messages: str | None = None
    """The column of a conversation. Each input is then a `Conversation`."""
    no_answer: str | None = None
    """The reference of a row whose list of them is empty."""
    answer_after: str | None = None
    """The target is what follows this mark, and the rationale what precedes it."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the functions that it has cached, which could not cross to a worker."""
        return Template, astuple(self)

    @property
    def stored_inputs(self) -> list[str]:
        """The columns that tell one input from another."""
        named = templates.columns(self.input)
        stored = [column for column in named if column not in self._preprocessor.adds]
        return stored if stored == named else [*stored, *self._preprocessor.nested[:1]]

    @property
    def columns(self) -> list[str]:
        """Those that are read."""
        used = [self.input, self.target, *(self.other_targets or ()), *(self.phrasings or ()), self.rationale or ""]
        used += self.choices or ()
        named = [*(column for template in used for column in templates.columns(template)), *filter(None, [self.group])]
        stored = [column for column in named if column not in self._preprocessor.adds]
        return list(dict.fromkeys([*stored, *self._preprocessor.needs, *self.nested]))

    @cached_property
    def nested(self) -> tuple[str, ...]:
        if self.is_preprocessed:
            return self._preprocessor.nested
        options = list_column(self.choices) if self.choices else None
        return tuple(dict.fromkeys([*filter(None, [options]), *self._reference_lists, *self._joined_lists]))

    @cached_property
    def _input_columns(self) -> list[str]:
        return templates.columns(self.input)

    @cached_property
    def _joined_lists(self) -> list[str]:
        """A column of the input may hold a list, such as of sentences."""
        taken = templates.columns(" ".join([self.target, *(self.other_targets or ()), *(self.choices or ())]))
        return [] if self.is_preprocessed else [column for column in self._input_columns if column not in taken]

    @cached_property
    def _reference_lists(self) -> tuple[str, ...]:
        """A column that only the target reads may hold a list of references."""
        if self.is_preprocessed or self.choices:
            return ()
        others = [self.input, *(self.other_targets or ()), *(self.phrasings or ()), self.rationale or ""]
        taken = {self.group, *(column for template in others for column in templates.columns(template))}
        columns = templates.columns(self.target)
        return tuple(columns) if len(columns) == 1 and columns[0] not in taken else ()

    @property
    def is_preprocessed(self) -> bool:
        return bool(self.preprocessor or self.entities or self.messages)

    @cached_property
    def _preprocessor(self) -> Preprocessor:
        if self.messages:  # only the last answer need be a label
            return conversation(self.messages, learns_every_answer=not self.labels)
        if self.entities:
            return tagged(self.entities, self.preprocessor or "tags")
        return PREPROCESSORS[self.preprocessor] if self.preprocessor else _FLAT

    def examples(self, records: Iterable[tuple[object, Record]], *, training: bool) -> Iterator[Example]:
        for where, record in records:
            try:
                for row in self._preprocessor.rows(record.values, training):
                    example = self._example(record.values, row)
                    yield example._replace(place=f"{where}:{record.line}") if self.messages else example
            except InputError as error:
                raise InputError(f"{where}:{record.line}: {error}") from None

    def with_reading(self, records: Iterable[tuple[object, Record]]) -> "Template":
        """With the `target_is` that fits all of a file's records. They are read only if it needs one."""
        if not self.choices or self.target_is:
            return self
        return replace(self, target_is=reading_of(self._targets_and_options(records)))

    def _targets_and_options(self, records: Iterable[tuple[object, Record]]) -> Iterator[tuple[str, str, list[str]]]:
        for where, record in records:
            try:
                options = self._options(record.values)
            except InputError as error:
                raise InputError(f"{where}:{record.line}: {error}") from None
            yield f"{where}:{record.line}", templates.fill(self.target, record.values), options

    def _options(self, values: Mapping[str, str]) -> list[str]:
        """A preprocessor's spacing is part of a published prompt."""
        options = options_of(self.choices or (), values)
        return options if self.preprocessor else [option.strip() for option in options]

    def check_numeric_targets(self, records: Iterable[tuple[object, Record]]) -> None:
        first, is_hidden = "", True
        for place, answer in self.targets(records):
            if (number := as_number(answer)) is None:
                raise InputError(
                    f'{place}: a correlation needs targets such as 2.5, not "{answer[:_SHOWN]}". '
                    "Correct the row, or choose another metric."
                )
            first, is_hidden = first or place, is_hidden and number == -1
        if first and is_hidden:
            raise InputError(f"{first}: {HiddenLabel('every target is -1')}")

    def targets(self, records: Iterable[tuple[object, Record]]) -> Iterator[tuple[str, str]]:
        """Each example's file and line, and its first reference."""
        for where, record in records:
            for example in self.examples([(where, record)], training=False):
                yield f"{where}:{record.line}", example.references[0]

    def _example(self, stored: Mapping[str, str], row: Row) -> Example:
        if all(isinstance(stored.get(column), Absent) for column in self._input_columns):
            raise InputError(f'no column "{self._input_columns[0]}". Add it to the row, or remove the row.')
        variants = [dict(stored)]
        lists = {each: self._references(stored[each], each) for each in self._reference_lists}
        joined = {each: _joined(stored[each], each) for each in self._joined_lists if isinstance(stored[each], Nested)}
        for column, value in {**row.changes, **lists, **joined}.items():
            items = [value] if isinstance(value, str) else value
            variants = [values | {column: item} for values in variants for item in items]
        answers = [self._answer(self.target, values) for values in variants]
        for other in self.other_targets or ():
            if any(stored[column].strip() for column in templates.columns(other)):
                answers.append(self._answer(other, stored))
        references = list(dict.fromkeys(answers))
        values = variants[0]
        plain = values[PROMPT] if self.messages else templates.fill(self.input, values)
        template = self.phrasings[zlib.crc32(plain.encode()) % len(self.phrasings)] if self.phrasings else self.input
        text = templates.fill(template, values) if self.phrasings else plain
        # A blank cell names no group.
        group = (values[self.group].strip() if self.group else "") or row.group
        target = references[0]
        if self.rationale:
            rationale = templates.fill(self.rationale, values)
            target = with_rationale(
                rationale.rsplit(self.answer_after, 1)[0] if self.answer_after else rationale, target
            )
        marks = _marks(template, values, row, references[0]) if self.extractive or self.entities else ()
        choices = list(filter(None, self._options(values))) if self.choices else ()
        return Example(text, references, row.extras, group or plain, target, plain, template, values, marks, choices)

    def _references(self, cell: str, column: str) -> list[str]:
        if not (isinstance(cell, Nested) and cell == "[]"):
            return texts_of(cell, column)
        if not self.no_answer:
            raise InputError(
                f'"{column}" must be a text or a list of one or more texts, not []. Correct the row or, if it has no '
                'answer, give the task a word for that, as in "no_answer: unanswerable".'
            )
        return [self.no_answer]

    def _answer(self, target: str, values: Mapping[str, str]) -> str:
        answer = templates.fill(target, values)
        if self.answer_after:
            if self.answer_after not in answer:
                raise InputError(
                    f'the target {target} has no "{self.answer_after}" before its answer. Correct the row.'
                )
            answer = answer.rpartition(self.answer_after)[2].strip()
        if not answer.strip():
            raise InputError(f"the target {target} is empty. Fill it in, or remove the row.")
        if self.choices:
            assert self.target_is
            return right_option(answer, self._options(values), self.target_is)
        if not self.labels:
            return answer
        return (self.words or self.labels)[self.labels.index(_label_word(answer, self.labels))]


def _joined(cell: str, column: str) -> str:
    return "" if cell == "[]" else " ".join(map(str.strip, texts_of(cell, column)))


def _marks(template: str, values: Mapping[str, str], row: Row, answer: str) -> list[Mark]:
    """An answer whose place is not given is the first such text in the longest column that has it."""
    shown, marked = templates.columns(template), row.marked
    if not marked or marked[0] not in shown:
        if not (holding := [column for column in shown if answer.strip() in values[column]]):
            raise InputError(f'the answer "{answer[:_SHOWN]}" is not in the input, so no head can point at it.')
        column = max(holding, key=lambda column: len(values[column]))
        start = values[column].index(answer.strip())
        marked = column, [Mark(start, start + len(answer.strip()))]
    before = templates.fill(template, values).rindex(values[marked[0]])
    return [Mark(mark.start + before, mark.end + before, mark.type) for mark in marked[1]]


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
    spelt = caseless_class_of(value)
    for label in labels:
        if caseless_class_of(label) == spelt:
            return label
    if number == -1 or class_of(value) == HIDDEN:
        raise HiddenLabel("the label is -1")
    numbers = f", or a class number from 0 to {len(labels) - 1}" if not by_value else ""
    advice = "Correct the row, or the task's labels (with init, --labels)."
    if not by_value and number == len(labels):  # one more label would shift them all
        advice += " If the file counts its classes from 1, write their words in it, or list the numbers as labels."
    raise InputError(f'"{value[:_SHOWN]}" is not one of the labels ({", ".join(labels)}){numbers}. {advice}')

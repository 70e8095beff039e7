"""Multiple choice: a row's options, which of them its target names, and their tokens after the input."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from string import ascii_lowercase

from benchmark.data.readers.columns import Nested, texts_of
from benchmark.data.spelling import HIDDEN, caseless_class_of, class_of
from benchmark.data.tokenizers.base import Tokenizer
from benchmark.errors import InputError
from benchmark.tasks import templates
from benchmark.tasks.preprocessors import HiddenLabel

READINGS = {
    "index": "a position from 0",
    "number": "a position from 1",
    "letter": "a letter",
    "text": "a choice's text",
}
"""The values of `target_is`."""
_SHOWN = 80  # characters of a bad value


def list_column(choices: Sequence[str]) -> str | None:
    """The column that holds all of a row's options, unless each has a template of its own."""
    return templates.columns(choices[0])[0] if len(choices) == 1 else None


def options_of(choices: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """One that the row leaves blank is "", so that the others keep their positions."""
    if column := list_column(choices):
        options = [option if option.strip() else "" for option in _listed(values[column], column)]
    else:
        options = [_filled(template, values) for template in choices]
    if sum(map(bool, options)) < 2:
        raise InputError("the row has fewer than two choices. Fill them in, or remove the row.")
    return options


def _listed(cell: str, column: str) -> list[str]:
    """A CSV file can hold a list only as JSON text."""
    try:
        is_list = isinstance(json.loads(cell), list)
    except (ValueError, RecursionError):
        is_list = False
    if not is_list:
        raise InputError(
            f'"{column}" must hold a list of choices, such as ["yes", "no"], not {cell[:_SHOWN] or "nothing"}. '
            "Correct the row, or give a template for each choice."
        )
    return texts_of(Nested(cell), column)


def _filled(template: str, values: Mapping[str, str]) -> str:
    columns = templates.columns(template)
    return "" if columns and not any(values[column].strip() for column in columns) else templates.fill(template, values)


def right_option(target: str, options: Sequence[str], reading: str) -> str:
    if not (option := _named(target, options, reading)):
        raise _no_option(target, options, [reading])
    return option


def reading_of(rows: Iterable[tuple[str, str, Sequence[str]]]) -> str:
    """The one that fits all rows of a file, each of which is its place, its target and its options."""
    readings, disagreements = list(READINGS), dict[tuple[str, str], str]()
    for place, target, options in rows:
        named = {reading: option for reading in readings if (option := _named(target, options, reading))}
        if not named:
            earlier = " The rows before it allow no other reading." * (len(readings) < len(READINGS))
            raise InputError(f"{place}: {_no_option(target, options, readings)}{earlier}")
        readings = list(named)
        for pair in ((one, other) for one in named for other in named if named[one] != named[other]):
            disagreements.setdefault(pair, place)
    for (one, other), place in disagreements.items():
        if one in readings and other in readings:
            raise InputError(
                f"{place}: every target of the file can be {READINGS[one]} or {READINGS[other]}, and here these name "
                f'different choices. Add "target_is: {one}" or "target_is: {other}" to the task, '
                "or give init --target-is."
            )
    return readings[0]


def _named(target: str, options: Sequence[str], reading: str) -> str:
    """The option, or "" if there is none."""
    spelt = caseless_class_of(target)
    if reading == "text":
        same = {option for option in options if option.strip() == target.strip()}
        same = same or {option for option in options if caseless_class_of(option) == spelt}
        return min(same) if len({option.strip() for option in same}) == 1 else ""
    first = int(reading == "number")
    names = ascii_lowercase if reading == "letter" else map(str, range(first, first + len(options)))
    return dict(zip(names, options, strict=False)).get(spelt, "")


def _no_option(target: str, options: Sequence[str], readings: Sequence[str]) -> InputError:
    if not target.strip() or class_of(target) == HIDDEN:
        return HiddenLabel(f"the target is {target.strip() or 'empty'}")
    return InputError(
        f'the target "{target[:_SHOWN]}" names none of the row\'s {sum(map(bool, options))} choices as '
        f"{' or '.join(READINGS[reading] for reading in readings)}. Correct the row, or the task's target_is."
    )


def encode_continuations(tokenizer: Tokenizer, input: str, options: Sequence[str]) -> tuple[list[int], list[list[int]]]:
    """The tokens of the input, and of each option where it follows after one space.

    They are encoded as one text, since tokenizers differ in whether a text's first word brings its own space.
    """
    texts = [input.rstrip(), *(f"{input.rstrip(' ')} {option}" for option in options)]
    encoded = [ids for _, ids in tokenizer.encode_pairs([""] * len(texts), texts)]
    shared = sum(1 for _ in takewhile(lambda tokens: len(set(tokens)) == 1, zip(*encoded, strict=False)))
    return encoded[0][:shared], [ids[shared:] for ids in encoded[1:]]

"""The records of a corpus or a split, and a task's records as text to text."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmark.data import templates
from benchmark.data.files import Files
from benchmark.data.records import Record, read_parallel, read_records
from benchmark.errors import InputError
from benchmark.metrics.numbers import as_number

_SHOWN = 80  # characters of a bad value


def records(files: Files, columns: Sequence[str], encoding: str) -> Iterator[tuple[Path, Record]]:
    if files.columns is None:
        for path in files.paths:
            yield from ((path, record) for record in read_records(path, columns, encoding=encoding))
    else:
        parallel = read_parallel(dict(zip(files.columns, files.paths, strict=True)), encoding=encoding)
        yield from ((files.paths[0], record) for record in parallel)


def check_first_records(files: Files, columns: Sequence[str], encoding: str, place: str) -> None:
    """Finds a missing column at once, before any file is read in full."""
    with blamed_on(place):
        for part in [files] if files.columns else [Files((path,)) for path in files.paths]:
            next(records(part, columns, encoding))


def check_numeric_targets(files: Files, columns: Sequence[str], target: str, encoding: str, place: str) -> None:
    with blamed_on(place):
        for path, record in records(files, columns, encoding):
            if as_number(answer := templates.fill(target, record.values)) is None:
                raise InputError(
                    f'{path}:{record.line}: a correlation needs targets such as 2.5, not "{answer[:_SHOWN]}". '
                    "Correct the row, or choose another metric."
                )


def text_pairs(
    files: Files, input: str, target: str, labels: Sequence[str] | None, encoding: str
) -> Iterator[tuple[str, str]]:
    columns = list(dict.fromkeys(templates.columns(input) + templates.columns(target)))
    for path, record in records(files, columns, encoding):
        answer, place = templates.fill(target, record.values), f"{path}:{record.line}"
        if not answer.strip():
            raise InputError(f"{place}: the target {target} is empty. Fill it in, or remove the row.")
        yield templates.fill(input, record.values), _label_word(answer, labels, place) if labels else answer


@contextmanager
def blamed_on(place: str) -> Iterator[None]:
    """Adds the line of the experiment file to an error about a data file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _label_word(value: str, labels: Sequence[str], place: str) -> str:
    folded, number = value.strip().casefold(), as_number(value)
    for label in labels:
        if label.casefold() == folded:
            return label
    # With labels such as 1 to 5, a 0 is a mistake and not the first class.
    by_value = {found: label for label in labels if (found := as_number(label)) is not None}
    numbered = by_value or {float(position): label for position, label in enumerate(labels)}
    if number is None or number not in numbered:
        numbers = f", or a class number from 0 to {len(labels) - 1}" if not by_value else ""
        raise InputError(
            f'{place}: "{value[:_SHOWN]}" is not one of the labels ({", ".join(labels)}){numbers}. '
            "Correct the row, or the task's labels."
        )
    return numbered[number]

"""Finding the columns that a task needs among the names that a file has."""

import re
import unicodedata
from collections.abc import Sequence

from benchmark.errors import InputError
from lightning_modules.checks import suggestion

_NAMES_SHOWN = 30


def positions_of(column: str, names: Sequence[str]) -> list[int]:
    """The exact spelling wins. Failing that, letter case and spacing do not count."""
    exact = [position for position, name in enumerate(names) if name == column]
    return exact or [position for position, name in enumerate(names) if _folded(name) == _folded(column)]


def locate(names: Sequence[str], columns: Sequence[str], optional: Sequence[str], where: str) -> dict[str, int]:
    """The position of each needed column, and of each optional one that is there."""
    located = {}
    for column in (*columns, *optional):
        positions = positions_of(column, names)
        if len(positions) > 1:
            raise InputError(f'{where}: the column "{column}" is there {len(positions)} times. Rename all but one.')
        if positions:
            located[column] = positions[0]
        elif column in columns:
            raise missing_column(column, names, where)
    return located


def missing_column(column: str, names: Sequence[str], where: str) -> InputError:
    shown = [" ".join(name.split())[:60] for name in names if name.strip()]
    listing = ", ".join(shown[:_NAMES_SHOWN]) + (", ..." if len(shown) > _NAMES_SHOWN else "")
    advice = suggestion(column, shown)
    if not advice.startswith("Did you mean"):
        advice = "Use one of these, or add the column to the file."
    return InputError(f'{where}: no column "{column}". The columns are: {listing or "none"}. {advice}')


def _folded(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()

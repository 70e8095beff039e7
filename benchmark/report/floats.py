"""Deals a table out over LaTeX floats, since a float that is taller than a page runs off it."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from benchmark.report.table import Cell, Heading, Row, Table

Item = TypeVar("Item")

# Of an article's page: lines of a table, and characters across in the table and in its notes.
_LINES, _WIDTH, _NOTE_WIDTH = 42, 80, 85
_TASK_WIDTH, _COST_WIDTH, _HEADER_LINES = 17, 9, 4


class Panel(NamedTuple):
    """Some rows' scores on the tasks with these indices."""

    indices: Sequence[int]
    rows: Sequence[Row]


class Difference(NamedTuple):
    heading: Heading
    row: Row
    cell: Cell


def score_floats(table: Table) -> list[list[Panel]]:
    """The notes follow the last, which has no panel if they need the room."""
    labels = max(len(row.label) for row in table.rows) + 2 * len(table.axes)
    across = max(1, (_WIDTH - labels - _COST_WIDTH * len(table.costs)) // _TASK_WIDTH)
    row_lines = 1 + any(cell.score and cell.remark for row in table.rows for cell in row.cells)
    panels = [
        Panel(indices, rows)
        for indices in _batches(range(len(table.headings)), across)
        for rows in _batches(table.rows, (_LINES - _HEADER_LINES) // row_lines)
    ]
    height = len(panels[0].rows) * row_lines + _HEADER_LINES
    floats = _batches(panels, _LINES // height)
    note_lines = sum(map(len, [*table.warnings, *table.concerns, *table.notes])) / _NOTE_WIDTH + len(table.warnings)
    return floats + [[]] * (len(floats[-1]) * height + note_lines > _LINES)


def difference_floats(table: Table) -> list[list[Difference]]:
    floats: list[list[Difference]] = []
    room = 0
    for index, heading in enumerate(table.headings):
        room -= 2
        for row in (row for row in table.rows if row.cells[index].verdict):
            if room <= 0:
                floats.append([])
                room = _LINES - _HEADER_LINES
            floats[-1].append(Difference(heading, row, row.cells[index]))
            room -= 1
    return floats


def _batches(items: Sequence[Item], size: int) -> list[list[Item]]:
    return [list(items[start : start + size]) for start in range(0, len(items), size)]

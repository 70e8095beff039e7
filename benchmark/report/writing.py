"""Write a report's files, or print it."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path

import jinja2
import pandas as pd
from rich.console import Console

from benchmark.atomic import replacing
from benchmark.report import escaping
from benchmark.report.comparisons import Comparison, Obstacle, compare
from benchmark.report.description import Description, GeneratedSet
from benchmark.report.details import BY_LENGTH_COLUMNS, PLOT_FILE, build_sections
from benchmark.report.results import COLUMNS
from benchmark.report.scores import gather_scores
from benchmark.report.table import Table, build_table
from benchmark.report.terminal import print_table

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("benchmark.report"),
    autoescape=jinja2.select_autoescape(["html.jinja", "svg.jinja"]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {"markdown": escaping.markdown, "latex": escaping.latex, "one_line": escaping.one_line}
_DETAIL_FILES = ("details.md", "by_length.csv", PLOT_FILE.format("*"))


def write_report(
    results: pd.DataFrame, description: Description, folder: Path, generated: Sequence[GeneratedSet] = ()
) -> None:
    """The same input gives the same bytes, and a reader never sees half a file."""
    comparisons, table = _analyse(results, description)
    names = [field.name for field in fields(Comparison)]
    files = {
        "results.csv": _csv(COLUMNS, zip(*(results[name].tolist() for name in COLUMNS), strict=True)),
        "comparisons.csv": _csv(names, ([getattr(each, name) for name in names] for each in comparisons)),
    }
    if sections := build_sections(generated, description.baseline):
        files["by_length.csv"] = _csv(BY_LENGTH_COLUMNS, (row for each in sections for row in each.by_length_rows))
    for section in sections:
        files[section.plot_file] = _TEMPLATES.get_template("plot.svg.jinja").render(plot=section.plot)
    for name in ("table.md", "table.tex", "report.html", *["details.md"] * bool(sections)):
        files[name] = _TEMPLATES.get_template(f"{name}.jinja").render(table=table, sections=sections)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        with replacing(folder / name) as file:
            file.write(text.encode(errors="backslashreplace"))
    for path in [path for pattern in _DETAIL_FILES for path in folder.glob(pattern) if path.name not in files]:
        path.unlink(missing_ok=True)


def print_report(results: pd.DataFrame, description: Description, console: Console) -> None:
    _, table = _analyse(results, description)
    print_table(table, console)


def _analyse(results: pd.DataFrame, description: Description) -> tuple[list[Comparison], Table]:
    scores = gather_scores(results)
    comparisons = compare(scores, description.baseline, description.margins)
    return comparisons, build_table(scores, comparisons, description)


def _csv(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(_csv_field, row) for row in rows)
    return text.getvalue()


def _csv_field(value: object) -> object:
    if isinstance(value, str):
        return escaping.guard_formula(value)
    if isinstance(value, Obstacle):
        return value.name.lower()
    return "" if pd.isna(value) else value

"""Write a report's files, and the index of all reports."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from urllib.parse import quote

import jinja2
import pandas as pd

from benchmark.atomic import replacing
from benchmark.report import escaping, pretraining
from benchmark.report.comparisons import Comparison, compare
from benchmark.report.description import Description, GeneratedSet
from benchmark.report.details import BY_LENGTH_COLUMNS, PLOT_KIND, build_sections
from benchmark.report.figures import KINDS, build_figures
from benchmark.report.floats import difference_floats, score_floats, setup_floats
from benchmark.report.folder import FORMAT, JACKKNIFE, RECORD, RESULTS, Record, csv_text, jackknife_text, record_text
from benchmark.report.results import COLUMNS
from benchmark.report.scores import Jackknives, gather_scores
from benchmark.report.table import Table, build_table

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("benchmark.report"),
    autoescape=jinja2.select_autoescape(["html.jinja", "svg.jinja"]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {"markdown": escaping.markdown, "latex": escaping.latex, "one_line": escaping.one_line}
_TEMPLATES.globals |= {each.__name__: each for each in (score_floats, difference_floats, setup_floats)}
_OPTIONAL_FILES = (
    "details.md",
    "by_length.csv",
    "pretraining.csv",
    JACKKNIFE,
    *(f"{kind}.*.svg" for kind in (PLOT_KIND, *KINDS)),
)
_INDEX_MARK = '<meta name="generator" content="ablation-bench">'
_DEEPEST_REPORT = 5  # experiment/scale/test/arms/names


def write_report(
    results: pd.DataFrame,
    description: Description,
    folder: Path,
    generated: Sequence[GeneratedSet] = (),
    jackknives: Jackknives | None = None,
) -> Table:
    """The same input gives the same bytes, and a reader never sees half a file."""
    scores = gather_scores(results, description, jackknives or {})
    comparisons = compare(scores, description.baseline, description.margins, description.axes)
    table, figures = build_table(scores, comparisons, description), build_figures(scores, comparisons, description)
    names = [field.name for field in fields(Comparison)]
    files = {
        RECORD: record_text(Record(FORMAT, table.title, table.finding, description, generated)),  # marks it as ours
        RESULTS: csv_text(COLUMNS, zip(*(results[name].tolist() for name in COLUMNS), strict=True)),
        "comparisons.csv": csv_text(names, ([getattr(each, name) for name in names] for each in comparisons)),
    }
    if description.pretraining:
        rows = ([getattr(run, name) for name in pretraining.COLUMNS] for run in description.pretraining)
        files["pretraining.csv"] = csv_text(pretraining.COLUMNS, rows)
    if jackknives:
        files[JACKKNIFE] = jackknife_text(jackknives)
    if sections := build_sections(generated, description.baseline):
        files["by_length.csv"] = csv_text(BY_LENGTH_COLUMNS, (row for each in sections for row in each.by_length_rows))
    for section in sections:
        files[section.plot_file] = _TEMPLATES.get_template("plot.svg.jinja").render(plot=section.plot)
    for figure in figures:
        files[figure.file] = _TEMPLATES.get_template(figure.template).render(plot=figure.plot)
    for name in ("table.md", "table.tex", "report.html", *["details.md"] * bool(sections)):
        template = _TEMPLATES.get_template(f"{name}.jinja")
        files[name] = template.render(table=table, sections=sections, figures=figures, description=description)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        _write(folder / name, text)
    for path in [path for pattern in _OPTIONAL_FILES for path in folder.glob(pattern) if path.name not in files]:
        path.unlink(missing_ok=True)
    return table


def write_index(reports: Path) -> None:
    """A page that links every report beneath the folder. Someone else's index.html stays."""
    index, entries = reports / "index.html", []
    if index.exists() and _INDEX_MARK.encode() not in index.read_bytes():
        return
    for path in sorted(path for depth in range(_DEEPEST_REPORT) for path in reports.glob("*/" * (depth + 1) + RECORD)):
        with suppress(OSError, ValueError, KeyError, TypeError):  # another program's report.json
            record, place = json.loads(path.read_bytes()), path.parent.relative_to(reports).as_posix()
            entries.append((place, f"./{quote(place)}/report.html", record["title"], record["finding"]))
    _write(index, _TEMPLATES.get_template("index.html.jinja").render(entries=entries, mark=_INDEX_MARK))


def _write(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))

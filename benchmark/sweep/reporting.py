"""Writes a report and prints its table."""

from collections.abc import Sequence
from pathlib import Path

from pandas import DataFrame
from rich.console import Console

from benchmark.report.description import Description, GeneratedSet
from benchmark.report.results import read_results, results_frame
from benchmark.report.writing import print_report, write_report
from benchmark.sweep.generated import generated_sets
from benchmark.sweep.summary import describe, report_folder, result_rows
from benchmark.sweep.sweep import Sweep


def publish_report(sweep: Sweep, reports: Path, console: Console) -> Path:
    results, generated = results_frame(result_rows(sweep)), list(generated_sets(sweep))
    return _publish(results, describe(sweep), report_folder(sweep, reports), console, generated)


def publish_files(paths: Sequence[Path], baseline: str | None, reports: Path, console: Console) -> Path:
    """A report from any tool's results."""
    results, name = read_results(paths), paths[0].stem.strip(".") or "results"
    return _publish(results, Description(name, baseline or results["arm"].iloc[0]), reports / name, console)


def _publish(
    results: DataFrame, description: Description, folder: Path, console: Console, generated: Sequence[GeneratedSet] = ()
) -> Path:
    # First, since printing ends the program when its pipe is closed.
    write_report(results, description, folder, generated)
    print_report(results, description, console)
    console.out(f"Report: {folder / 'report.html'}", highlight=False)
    return folder

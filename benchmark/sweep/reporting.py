"""Writes a report and prints its table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pandas import DataFrame
from rich.console import Console

from benchmark.experiment.document import from_python
from benchmark.report.description import Description, GeneratedSet
from benchmark.report.folder import RESULTS, read_jackknives, read_record
from benchmark.report.results import read_results, results_frame
from benchmark.report.scores import Jackknives
from benchmark.report.terminal import print_table
from benchmark.report.writing import write_index, write_report
from benchmark.sweep.describing import describe
from benchmark.sweep.generated import generated_sets
from benchmark.sweep.summary import jackknives_of, report_folder, result_rows
from benchmark.sweep.sweep import Sweep


@dataclass(frozen=True)
class Stated:
    """What the command line says about results that come without an experiment file."""

    baseline: str | None = None
    lower_is_better: Mapping[str, bool] = field(default_factory=dict)
    margins: Mapping[str, float] = field(default_factory=dict)

    def over(self, description: Description, results: DataFrame) -> Description:
        def named(name: str, flag: str, column: str) -> str:
            return from_python(name, flag).choice(column, results[column].unique())

        lower = {
            named(metric, "--lower-is-better" if is_lower else "--higher-is-better", "metric"): is_lower
            for metric, is_lower in self.lower_is_better.items()
        }
        margins = {named(task, "--margin", "task"): margin for task, margin in self.margins.items()}
        return replace(
            description,
            baseline=self.baseline or description.baseline,
            lower_is_better={**description.lower_is_better, **lower},
            margins={**description.margins, **margins},
        )


def publish_report(sweep: Sweep, reports: Path, console: Console) -> Path:
    results, generated = results_frame(result_rows(sweep)), list(generated_sets(sweep))
    description, folder = describe(sweep, {each.task for each in generated}), report_folder(sweep, reports)
    return _publish(results, description, generated, jackknives_of(sweep), folder, reports, console)


def publish_files(paths: Sequence[Path], stated: Stated, reports: Path, console: Console) -> Path:
    """A report from any tool's results."""
    results, name = read_results(paths), _name(paths[0].stem)
    description = stated.over(Description(name, results["arm"].iloc[0]), results)
    return _publish(results, description, (), read_jackknives(paths), reports / name, reports, console)


def publish_again(source: Path, stated: Stated, reports: Path, console: Console) -> Path:
    """A report from its own folder, with no workspace."""
    record, results = read_record(source), read_results([source / RESULTS])
    description, jackknives = stated.over(record.description, results), read_jackknives([source / RESULTS])
    folder = reports / _name(source.resolve().name)
    return _publish(results, description, record.generated, jackknives, folder, reports, console)


def _name(stem: str) -> str:
    return stem.strip(".") or "results"


def _publish(
    results: DataFrame,
    description: Description,
    generated: Sequence[GeneratedSet],
    jackknives: Jackknives,
    folder: Path,
    reports: Path,
    console: Console,
) -> Path:
    # First, since printing ends the program when its pipe is closed.
    table = write_report(results, description, folder, generated, jackknives)
    write_index(reports)
    print_table(table, console)
    console.out(f"Report: {folder / 'report.html'}", highlight=False)
    return folder

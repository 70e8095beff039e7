"""Writes a report and prints its table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pandas import DataFrame
from rich.console import Console

from benchmark.errors import InputError
from benchmark.experiment.document import from_python
from benchmark.report.description import Description, GeneratedSet
from benchmark.report.folder import RESULTS, holds_report, read_jackknives, read_record
from benchmark.report.merging import merged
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
    metrics: Sequence[str] = ()

    def over(self, description: Description, results: DataFrame) -> Description:
        def named(name: str, flag: str, column: str) -> str:
            return from_python(name, flag).choice(column, results[column].unique())

        lower = {
            named(metric, "--lower-is-better" if is_lower else "--higher-is-better", "metric"): is_lower
            for metric, is_lower in self.lower_is_better.items()
        }
        margins = {named(task, "--margin", "task"): margin for task, margin in self.margins.items()}
        if self.metrics and description.label:
            raise InputError(
                "--metric is for other tools' results. In an experiment, list the metric first in its task."
            )
        baseline, arms = self.baseline or description.baseline, set(results["arm"])
        return replace(
            description,
            baseline=next((arm for arm in [baseline, *description.axes.on_rungs(baseline)] if arm in arms), baseline),
            first_metrics=[named(metric, "--metric", "metric") for metric in self.metrics] or description.first_metrics,
            lower_is_better={**description.lower_is_better, **lower},
            margins={**description.margins, **margins},
        )


def publish_report(sweep: Sweep, reports: Path, console: Console) -> Path:
    results, generated = results_frame(result_rows(sweep)), list(generated_sets(sweep))
    description, folder = describe(sweep, {each.task for each in generated}), report_folder(sweep, reports)
    return _publish(results, description, generated, jackknives_of(sweep), folder, reports, console)


def publish_files(paths: Sequence[Path], stated: Stated, reports: Path, console: Console) -> Path:
    """A report from any tool's results. Ours bring what their folder's record says."""
    results, folder = read_results(paths), _folder(paths[0].stem, paths, reports)
    parts = [read_record(path.parent).description for path in paths if _is_ours(path)]
    description = stated.over(merged(parts) if parts else Description(folder.name, results["arm"].iloc[0]), results)
    return _publish(results, description, (), read_jackknives(paths, results), folder, reports, console)


def publish_again(source: Path, stated: Stated, reports: Path, console: Console) -> Path:
    """A report from its own folder, with no workspace."""
    paths = [source / RESULTS]
    record, results, folder = read_record(source), read_results(paths), _folder(source.resolve().name, paths, reports)
    description, jackknives = stated.over(record.description, results), read_jackknives(paths, results)
    return _publish(results, description, record.generated, jackknives, folder, reports, console)


def _is_ours(table: Path) -> bool:
    return table.name == RESULTS and holds_report(table.parent)


def _folder(name: str, sources: Sequence[Path], reports: Path) -> Path:
    folder = reports / (name.strip(".") or "results")
    holds_input = (folder / RESULTS).exists() or any(path.resolve().parent == folder.resolve() for path in sources)
    if holds_input and not holds_report(folder):
        raise InputError(
            f"the report would go to {folder}, and could replace your files there. Name another --reports."
        )
    return folder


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

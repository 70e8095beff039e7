"""A sweep's results as a tidy table, and what its report says about them."""

import re
from collections.abc import Iterator
from pathlib import Path

from benchmark.experiment.doubts import doubts
from benchmark.experiment.step import digest
from benchmark.report.description import Choice, Description, Problem, Quotation
from benchmark.sweep.data_notes import data_notes
from benchmark.sweep.method_notes import equal_mixtures, method_notes
from benchmark.sweep.sweep import Sweep

Row = tuple[str, int, str, str, float | None, str]


def result_rows(sweep: Sweep) -> Iterator[Row]:
    for run in sweep.runs():
        for task, found in sweep.outcomes(run).items():
            for metric in task.reported(sweep.experiment.split):
                yield run.arm.name, run.seed, task.name, metric, (found.scores or {}).get(metric), found.status


def report_folder(sweep: Sweep, reports: Path) -> Path:
    """A run of some arms gets a folder of its own, so that the full report stays."""
    experiment = sweep.experiment
    if len(experiment.arms) == len(experiment.all_arms):
        return reports / experiment.label
    names = [arm.name for arm in experiment.arms]
    plain = re.sub(r"[^a-z0-9_+.-]+", "_", "+".join(names).lower()).strip(".")[:60]
    return (
        reports / experiment.label / "arms" / (plain if plain.split("+") == names else f"{plain}-{digest(names)[:8]}")
    )


def describe(sweep: Sweep) -> Description:
    experiment = sweep.experiment
    problems = [
        Problem(run.arm.name, run.seed, status, cause)
        for run in sweep.runs()
        for status, cause in dict.fromkeys((found.status, found.cause) for found in sweep.outcomes(run).values())
        if cause
    ]
    choices = [
        Choice(
            name,
            search.task.name if search.task else None,
            key,
            str(value),
            search.space[key].edge(value),
            search.is_tied(key),
        )
        for name, plan in sweep.plans.items()
        for search in plan.searches
        if search.outcome.status == "ok"
        for key, value in search.best.point.items()
    ]
    margins = {task.name: task.margin for arm in experiment.arms for task in arm.tasks if task.margin}
    first_runs = [plan.runs[0] for plan in sweep.plans.values()]
    notes = [*method_notes(sweep, first_runs), *data_notes(sweep, first_runs)]
    warnings = [*doubts(first_runs), *equal_mixtures(sweep, first_runs)]
    quoted = experiment.quoted
    quotation = Quotation(quoted.source, quoted.task, quoted.figures, experiment.split) if quoted else None
    return Description(experiment.title, experiment.baseline, margins, notes, problems, choices, warnings, quotation)

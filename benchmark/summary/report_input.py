"""What a sweep's report says beyond its scores, with what it takes to reproduce it."""

import shlex
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmark.experiment import paper
from benchmark.experiment.listing import flat_settings, spelt_differences, spelt_settings, without_folders
from benchmark.experiment.loading import Experiment, spelt_flags
from benchmark.metrics.task_scores import LIKELIHOOD
from benchmark.planning.runs import Run
from benchmark.planning.warnings import plan_warnings
from benchmark.report.description import Likelihood, PaperScores, Quotation, ReportInput, RunFailure, TunedValue
from benchmark.steps.fetching import ReviewsSpec
from benchmark.steps.prepare.corpus import CorpusSpec
from benchmark.steps.prepare.examples import ExamplesSpec
from benchmark.steps.source import LocalFiles
from benchmark.steps.step import Step, lineage
from benchmark.summary import samples, scripts
from benchmark.summary.audit import checks
from benchmark.summary.counts import arm_sizes, partly_scored, pretrained_runs
from benchmark.summary.data_notes import data_notes
from benchmark.summary.method_notes import equal_mixtures, method_notes, model_notes, not_applicable, seen_tasks
from benchmark.sweep.results import Results
from benchmark.sweep.sweep import Sweep, design


def describe(sweep: Sweep, with_details: set[str]) -> ReportInput:
    """`with_details` names the tasks whose outputs the report shows side by side."""
    experiment, runs = sweep.experiment, sweep.first_runs()
    quoted, results = experiment.quoted, sweep.results()
    of_any = ReportInput(
        experiment.title,
        experiment.baseline,
        label=experiment.label,
        designs={name: design(sweep, plan) for name, plan in sweep.plans.items() if plan.is_final},
        margins=experiment.margins,
        problems=_problems(results),
        choices=_choices(sweep),
        warnings=plan_warnings(runs),
        quotation=Quotation(quoted.source, quoted.task, quoted.figures, experiment.split) if quoted else None,
        axes=experiment.axes,
        lower_is_better=results.lower_is_better(),
        provenance=provenance(sweep, runs),
        is_private=experiment.is_private,
        looks=experiment.looks,
    )
    shown = samples.first_arms(sweep, runs)
    if experiment.runs_script:
        return replace(
            of_any,
            notes=list(scripts.notes(sweep)),
            checks=list(scripts.checks(sweep)),
            curves=scripts.curves(sweep, shown),
            ignoring_seed=results.ignoring_seed(),
        )
    return replace(
        of_any,
        notes=[*method_notes(sweep, runs), *model_notes(sweep, runs), *data_notes(sweep, runs)],
        warnings=[*of_any.warnings, *equal_mixtures(sweep, runs), *seen_tasks(runs)],
        paper=_paper(experiment.paper) if experiment.paper else None,
        tokenizers=results.tokenizers(),
        examples=results.examples(),
        sizes=arm_sizes(sweep),
        costs=experiment.costs,
        checks=checks(sweep, runs),
        curves=samples.curves(sweep, shown),
        disagreements=[] if experiment.is_private else list(samples.disagreements(sweep, shown, with_details)),
        masks=samples.masks(sweep, runs),
        corruptions=samples.corruptions(runs),
        not_applicable=not_applicable(runs),
        pretraining=list(pretrained_runs(sweep)),
        held_out_curves=samples.held_out_curves(sweep, shown),
        torch_versions=torch_versions(sweep),
        likelihood=Likelihood(LIKELIHOOD, results.tokenizers(LIKELIHOOD), results.examples(LIKELIHOOD)),
        partly_scored=partly_scored(sweep, runs),
    )


def _problems(results: Results) -> list[RunFailure]:
    return [
        RunFailure(run.arm.name, run.seed, status, cause)
        for run, outcomes in results.outcomes.items()
        for status, cause in dict.fromkeys((found.status, found.cause) for found in outcomes.values())
        if cause
    ]


def _choices(sweep: Sweep) -> list[TunedValue]:
    return [
        TunedValue(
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


def _paper(table: paper.PaperTable) -> PaperScores:
    doubtful = [arm for arm, row in table.rows.items() if (table.number, row) in paper.MISPRINTS]
    return PaperScores(table.number, table.scores(), doubtful)


_MOST_ARMS = 200


def provenance(sweep: Sweep, runs: list[Run]) -> dict[str, list[str]]:
    """`runs` has one seed of each arm."""
    baseline = sweep.plans[sweep.experiment.baseline].arm
    trained = [step.result(sweep.workspace) for run in sweep.runs() for step in run.training().values()]
    records = [result for result in trained if result and result.versions]
    lines = {
        "Command": _commands(sweep.experiment),
        "Files that it extends": _extended(sweep.experiment),
        "Plugins": _plugins(runs),
        f"Settings of {baseline.name}": spelt_settings(without_folders(flat_settings(baseline))),
        "How arms differ": [
            f"{run.arm.name}: {spelt_differences(run.arm, baseline, with_paths=False) or 'not at all'}"
            for run in runs[:_MOST_ARMS]
            if run.arm is not baseline
        ],
        "Data": _data(list(lineage(step for run in runs for step in run.scores.values()))),
        "Watched files": scripts.watched_files(sweep, runs),
        "Versions": (
            ", ".join(f"{name} {version}" for name, version in {**(each.versions or {}), "torch": each.torch}.items())
            for each in records
        ),
        "Hardware": (
            f"{each.processor if each.hardware == 'cpu' else each.hardware}: "
            f"devices {each.devices}, threads {each.threads}"
            for each in records
        ),
        "Commit": _commit(sweep.experiment.folder),
    }
    return {topic: found for topic, own in lines.items() if (found := list(dict.fromkeys(own)))}


def torch_versions(sweep: Sweep) -> dict[str, dict[str, list[int]]]:
    """By version and arm, the seeds that it had a part in."""
    found: dict[str, dict[str, list[int]]] = {}
    for run in (run for plan in sweep.plans.values() if plan.is_final for run in plan.runs):
        steps: list[Step] = [*run.training().values(), *map(run.predictions, run.scores)]
        results = filter(None, (step.result(sweep.workspace) for step in steps))
        for version in dict.fromkeys(result.torch for result in results if result.torch):
            found.setdefault(version, {}).setdefault(run.arm.name, []).append(run.seed)
    return found


def _commands(experiment: Experiment) -> Iterator[str]:
    words = [experiment.source, "--scale", experiment.scale, *["--data-dir", "DATA"] * bool(experiment.data_dir)]
    is_count = experiment.seeds == list(range(len(experiment.seeds)))
    words += ["--seeds", str(len(experiment.seeds)) if is_count else "".join(f"{each}," for each in experiment.seeds)]
    words += ["--max-seeds", str(experiment.looks.counts[-1])] if experiment.looks else []
    words += [word for margin in spelt_flags(experiment.stated_margins) for word in ("--margin", margin)]
    if len(experiment.arms) < len(experiment.all_arms):
        words += ["--arms", ",".join(arm.name for arm in experiment.arms)]
    words += [word for setting in experiment.overridden for word in ("--set", setting)]
    words += ["--set", "evaluate.split=test"] * (experiment.split == "test")
    yield shlex.join(["ablation-bench", "run", *words])
    if experiment.baseline != experiment.all_arms[0].name:
        yield shlex.join(["ablation-bench", "report", *words, "--baseline", experiment.baseline])


def _extended(experiment: Experiment) -> Iterator[str]:
    """The command needs them too, and they may lie outside the repository whose commit is given."""
    for name, content in experiment.extended:
        yield f"{Path(name).name}: SHA-256 {content}"


def _plugins(runs: list[Run]) -> Iterator[str]:
    for arm in (run.arm for run in runs):
        for task in arm.tasks:
            settings = arm.settings_for(task)
            sections: list[Any] = [stage.optimizer for stage in (settings.pretrain, settings.finetune) if stage]
            sections += [settings.model, *([settings.pretrain.objective] if settings.pretrain else [])]
            for plugin in filter(None, [*(each.plugin for each in sections), *task.own_metrics.values()]):
                yield f"{plugin.name}{dict(plugin.settings) or ''}: the hash of its files is {plugin.content}"


def _data(steps: list[Step]) -> Iterator[str]:
    for step in steps:
        match step.spec:
            case ReviewsSpec(sha256=content):
                yield f"the packaged reviews: SHA-256 {content}"
            case CorpusSpec(source=source) | ExamplesSpec(source=source) if isinstance(source.files, LocalFiles):
                for path, content in zip(source.files.paths, source.file_names, strict=True):
                    yield f"{step.recipe.label.removeprefix('tokenize ')}, {path.name}: SHA-256 {content}"


def _commit(folder: Path) -> Iterator[str]:
    with suppress(OSError, subprocess.SubprocessError):  # no git, or no repository
        command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
        found = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True, timeout=10)
        yield f"{found.stdout.strip()}, in the experiment file's repository when this report was written"

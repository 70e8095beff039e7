"""A sweep's results as a tidy table, and what its report says about them."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from benchmark.experiment.planning import Run
from benchmark.experiment.step import digest
from benchmark.report.description import Choice, Description, Problem
from benchmark.sweep.sweep import Sweep

Row = tuple[str, int, str, str, float | None, str]

_PAPER_TOKENS = 2**35


def result_rows(sweep: Sweep) -> Iterator[Row]:
    for run in sweep.runs():
        for task, found in sweep.outcomes(run).items():
            for metric in task.metrics:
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
        Choice(name, search.task.name if search.task else None, key, str(value), search.space[key].edge(value))
        for name, plan in sweep.plans.items()
        for search in plan.searches
        if search.outcome.status == "ok"
        for key, value in search.best.point.items()
    ]
    margins = {task.name: task.margin for arm in experiment.arms for task in arm.tasks if task.margin}
    first_runs = [plan.runs[0] for plan in sweep.plans.values()]
    notes = [*_scale(sweep, first_runs), *_tuning(sweep), *_evaluation(sweep, first_runs), *_credits(sweep)]
    return Description(experiment.title, experiment.baseline, margins, notes, problems, choices)


def _scale(sweep: Sweep, runs: list[Run]) -> Iterator[str]:
    experiment = sweep.experiment
    stages = [(name, sweep.workspace.result(step.id)) for run in runs for name, step in run.training().items()]
    done = [(name, result) for name, result in stages if result]
    pretraining = [result["tokens"] for name, result in done if name == "pretrain"]
    finetuning = [result["steps"] for name, result in done if name != "pretrain"]
    facts = [f"{_span(result['parameters'] for _, result in done)} parameters"] if done else []
    facts += [f"pre-training on {_span(pretraining)} input tokens"] if pretraining else []
    facts += [f"fine-tuning for {_span(finetuning)} steps on each task"] if finetuning else []
    yield f"Scale {experiment.scale}" + (f": {', '.join(facts)}." if facts else ".")
    if experiment.overridden:
        yield f"Set on the command line: {'; '.join(experiment.overridden)}."
    if experiment.scale == "smoke":
        yield "The smoke scale only proves that everything runs. Do not draw conclusions from it."
    elif max(pretraining, default=0) < _PAPER_TOKENS:
        yield (
            "The T5 paper's order of the arms need not appear at this size: "
            "its models had 220 million parameters and were pre-trained on 34 billion tokens."
        )


def _tuning(sweep: Sweep) -> Iterator[str]:
    if tuning := sweep.experiment.tuning:
        yield (
            f"Every arm had the same search, of up to {tuning.trials} trials, over those of {', '.join(tuning.space)} "
            f"that it has. Trials used seed {', '.join(map(str, tuning.seeds))}"
            f"{' and a budget of their own' if tuning.budget else ''}, and were scored on held-out training data."
        )


def _evaluation(sweep: Sweep, runs: list[Run]) -> Iterator[str]:
    by_task: dict[str, list[dict[str, Any]]] = {}
    for run in runs:
        for task in run.scores:
            step = run.predictions(task)
            if (result := sweep.workspace.result(step.id)) and "examples" in result:
                trained = sweep.workspace.result(step.inputs["model"].id) or {}
                by_task.setdefault(task.name, []).append({"cut_targets": trained.get("cut_targets", 0), **result})
    if sizes := [f"{name} ({_span(each['examples'] for each in found)})" for name, found in by_task.items()]:
        yield f"Scored on examples of the {sweep.experiment.split} split: {', '.join(sizes)}."
    for key, what in {
        "cut_inputs": "scored inputs were cut at input_length",
        "cut_targets": "training targets were cut at finetune.target_length",
        "long_references": "references are longer than evaluate.max_length",
    }.items():
        for name, found in by_task.items():
            if any(each[key] for each in found):
                yield f"In {name}, {_span(each[key] for each in found)} {what}."


def _credits(sweep: Sweep) -> list[str]:
    arms = sweep.experiment.arms
    corpora = [sweep.planner.preparation.corpus_credit(arm) for arm in arms if arm.settings.pretrain]
    return [
        credit for credit in dict.fromkeys([*corpora, *(task.credit for arm in arms for task in arm.tasks)]) if credit
    ]


def _span(values: Iterable[int]) -> str:
    low, *_, high = sorted([*values] * 2)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"

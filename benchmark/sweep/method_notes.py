"""What stands under a sweep's table: its size, its data, and what was left out or cut."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from benchmark.experiment import shipped
from benchmark.experiment.planning import Run
from benchmark.experiment.unheeded import some_of
from benchmark.sweep.sweep import Sweep

_PAPER_TOKENS = 2**35
_NOTABLE_PASSES = 1.1


def method_notes(sweep: Sweep, runs: list[Run]) -> list[str]:
    """`runs` has one seed of each arm."""
    return [*_scale(sweep, runs), *_corpus(sweep, runs), *_tuning(sweep), *_evaluation(sweep, runs), *_credits(sweep)]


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
    elif experiment.name in shipped.experiments() and max(pretraining, default=0) < _PAPER_TOKENS:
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


def _corpus(sweep: Sweep, runs: list[Run]) -> Iterator[str]:
    cut, passes = [], []
    for step in filter(None, (run.training().get("pretrain") for run in runs)):
        corpus = step.inputs["corpus"]
        if (read := sweep.workspace.result(corpus.id)) and read["tokens"] == corpus.recipe.spec["tokens"]:
            cut.append(read["tokens"])
        if trained := sweep.workspace.result(step.id):
            passes.append(trained["steps"] * step.recipe.spec["batch_size"] / trained["examples"])
    if cut:
        yield f"Only the first {_span(cut)} tokens of the corpus were read (pretrain.corpus.tokens)."
    if max(passes, default=0) > _NOTABLE_PASSES:
        yield f"Pre-training went over its text up to {max(passes):,.1f} times."


def _evaluation(sweep: Sweep, runs: list[Run]) -> Iterator[str]:
    by_task: dict[str, dict[str, dict[str, Any]]] = {}
    for run in runs:
        for task in run.scores:
            step = run.predictions(task)
            if (result := sweep.workspace.result(step.id)) and "examples" in result:
                trained, split = (sweep.workspace.result(step.inputs[name].id) or {} for name in ("model", "examples"))
                more = {"cut_targets": trained.get("cut_targets", 0), "in_split": split["examples"]}
                by_task.setdefault(task.name, {})[run.arm.name] = result | more
    if sizes := [f"{name} ({_scored(by_arm.values())})" for name, by_arm in by_task.items()]:
        yield f"Scored on examples of the {sweep.experiment.split} split: {', '.join(sizes)}."
    for key, what in {
        "cut_inputs": "scored inputs were cut at finetune.input_length",
        "cut_targets": "training targets were cut at finetune.target_length",
        "long_references": "references are longer than evaluate.max_length",
    }.items():
        for name, by_arm in by_task.items():
            if counts := {arm: found[key] for arm, found in by_arm.items() if found[key]}:
                only = f", for {some_of(list(counts))}" if len(counts) < len(by_arm) else ""
                yield f"In {name}, {_span(counts.values())} {what}{only}."


def _scored(results: Collection[dict[str, Any]]) -> str:
    scored, in_split = (_span(result[key] for result in results) for key in ("examples", "in_split"))
    return scored if scored == in_split else f"{scored} of {in_split}"


def _credits(sweep: Sweep) -> list[str]:
    arms = sweep.experiment.arms
    corpora = [sweep.planner.preparation.corpus_credit(arm) for arm in arms if arm.settings.pretrain]
    return [
        credit for credit in dict.fromkeys([*corpora, *(task.credit for arm in arms for task in arm.tasks)]) if credit
    ]


def _span(values: Iterable[int]) -> str:
    low, *_, high = sorted([*values] * 2)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"

"""Warnings about runs that will work, but whose table would mislead."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence

from benchmark.experiment.planning import Run
from benchmark.experiment.step import Step
from benchmark.experiment.unheeded import some_of
from benchmark.metrics import PER_TOKEN

_MOST_TWINS = 5


def doubts(runs: Sequence[Run]) -> list[str]:
    of_one_seed = [run for run in runs if run.seed == runs[0].seed]
    return list(dict.fromkeys([*_twins(of_one_seed), *_leaks(of_one_seed), *_unlike_tokens(of_one_seed)]))


def print_doubts(runs: Sequence[Run]) -> None:
    for doubt in doubts(runs):
        print(f"Warning: {doubt}", file=sys.stderr)


def _twins(runs: list[Run]) -> Iterator[str]:
    names = defaultdict(list)
    for run in runs:
        names[run.fingerprint].append(run.arm.name)
    for twins in [group for group in names.values() if len(group) > 1][:_MOST_TWINS]:
        yield f"these arms differ in nothing that changes a result, so they share their runs: {some_of(twins)}."


def _leaks(runs: list[Run]) -> Iterator[str]:
    for run in runs:
        stages = run.training()
        for task in run.scores:
            scored = _contents(run.predictions(task).inputs["examples"])
            for stage, data in (("pretrain", "corpus"), (f"finetune/{task.name}", "examples")):
                if stage in stages and scored & _contents(stages[stage].inputs[data]):
                    where = "the corpus" if data == "corpus" else "its training data"
                    yield task.node.message(f"a file that is scored is also in {where}, so scores will flatter.")


def _contents(prepared: Step) -> set[str]:
    return {content for _, content in prepared.recipe.spec["source"].get("contents", ())}


def _unlike_tokens(runs: list[Run]) -> Iterator[str]:
    tokenizers: dict[str, str] = {}
    for run in runs:
        for task in run.scores:
            own = run.predictions(task).inputs["tokenizer"].id
            if task.metrics[0] in PER_TOKEN and tokenizers.setdefault(task.name, own) != own:
                yield task.node.message(
                    f"{task.metrics[0]} counts by token, and the arms have different tokenizers. "
                    "Put bits_per_byte first in metrics."
                )

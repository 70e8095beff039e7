"""What training will cost, worked out from the plan. No model is built and no data is read."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache

import numpy as np

from benchmark.errors import blamed_on
from benchmark.experiment.arms import Arm
from benchmark.planning.models import planned_rows
from benchmark.planning.runs import Run
from benchmark.settings.plugins import blamed_on_plugin
from benchmark.settings.sections import Budget
from benchmark.steps.prepare.corpus import CorpusSpec
from benchmark.steps.prepare.examples import ExamplesSpec
from benchmark.steps.prepare.tokenizer import TokenizerSpec
from benchmark.steps.step import Recipe, Step, of_kind, series
from benchmark.steps.train import TrainSpec
from benchmark.steps.training.workload import MATCHED, CostSpec, Workload, corpus_load, task_load
from benchmark.workspace import Workspace
from lightning_modules.vocabulary import SENTINELS, Rows

_UNKNOWN_SIZE = 2**50


@dataclass(frozen=True)
class Cost:
    """Of one training step. A budget in epochs or bytes has no figures until its data is prepared."""

    steps: int | None
    batch_size: int
    input_length: int
    tokens: int | None
    flops: float | None
    is_estimate: bool
    """A task's examples are not prepared, and count as being of full length."""


class Costs:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._of_recipe = cache(self._work_out)

    def by_stage(self, run: Run) -> dict[str, Cost]:
        return {name: self._in_arm(step, run.arm) for name, step in run.training().items()}

    def of(self, step: Step, rows: Rows) -> Cost:
        return self._of_recipe(step.recipe, tuple(item for item in step.inputs.items() if item[0] != "start"), rows)

    def flops(self, runs: list[Run], *, to_do: bool = False) -> float | None:
        counted = [cost.flops for cost in self._of_steps(runs, to_do)]
        return None if None in counted else sum(filter(None, counted), 0.0)

    def estimated_flops(self, runs: list[Run]) -> float:
        """Of those that are left, the ones that count examples at full length."""
        return sum(cost.flops or 0.0 for cost in self._of_steps(runs, True) if cost.is_estimate)

    def _of_steps(self, runs: list[Run], to_do: bool) -> list[Cost]:
        """A step that several runs share counts once."""
        steps = {step.id: (step, run.arm) for run in runs for step in run.training().values()}
        return [
            self._in_arm(step, arm) for step, arm in steps.values() if not (to_do and self._workspace.is_done(step.id))
        ]

    def check_repeats(self, runs: Iterable[Run]) -> None:
        """By the limit on the corpus at first, and by its true size once it is prepared."""
        for run in runs:
            if run.arm.settings.pretrain and run.arm.settings.pretrain.repeats:
                step = run.training()["pretrain"]
                if (steps := self._in_arm(step, run.arm).steps) and step.spec.corpus:
                    with blamed_on(run.arm.stacked["pretrain.repeats"].node.message("")):
                        step.spec.corpus.repeated_tokens(
                            steps * step.spec.batch_size, self._tokens(step.inputs["corpus"])
                        )

    def _in_arm(self, step: Step, arm: Arm) -> Cost:
        """Counting the FLOPs of a plugin's model runs it."""
        is_own = arm.settings.model.plugin
        with blamed_on_plugin(arm.stacked["model.architecture"].node) if is_own else nullcontext():
            return self.of(step, planned_rows(arm))

    def _tokens(self, corpus: Step[CorpusSpec]) -> int | None:
        return (corpus.result(self._workspace) or corpus.spec).tokens

    def _work_out(self, recipe: Recipe[TrainSpec], named: tuple[tuple[str, Step], ...], rows: Rows) -> Cost:
        inputs = dict(named)
        spec = recipe.spec.resolved(inputs, self._workspace)
        workload, like = self._workload(spec, inputs, "", rows), spec.matched
        length = spec.corpus.input_length if spec.corpus else max(int(task.input_length) for task in spec.tasks)
        is_estimate = not all(self._workspace.is_done(step.id) for step in series(inputs, "examples"))
        deciding = self._workload(like, inputs, MATCHED, spec.matched_rows or rows) if like else workload
        budget = deciding.spec.budget
        if (
            isinstance(budget, Budget)
            and (budget.epochs or budget.bytes)
            and any(load.examples >= _UNKNOWN_SIZE for load in deciding.loads)
        ):
            return Cost(None, spec.batch_size, length, None, None, is_estimate)
        steps = workload.steps(deciding if like else None)
        tokens, flops = round(steps * workload.tokens_per_step), steps * workload.flops_per_step
        return Cost(steps, spec.batch_size, length, tokens, flops, is_estimate)

    def _workload(self, spec: CostSpec, inputs: dict[str, Step], prefix: str, rows: Rows) -> Workload:
        tokenizer: Step[TokenizerSpec] = inputs[f"{prefix}tokenizer"]
        if (made := tokenizer.result(self._workspace)) and spec.sentinels == SENTINELS:
            rows = spec.model.rows(made.vocabulary_size, made.source_size)
        loads = []
        for corpus in of_kind(series(inputs, f"{prefix}corpus"), CorpusSpec):
            bytes_per_token = read.bytes_per_token if (read := corpus.result(self._workspace)) else None
            loads.append(corpus_load(spec, rows, self._tokens(corpus) or _UNKNOWN_SIZE**2, bytes_per_token))
        for task, step in zip(spec.tasks, of_kind(series(inputs, f"{prefix}examples"), ExamplesSpec), strict=True):
            found = step.result(self._workspace)
            means = (
                (found.mean_input_length, found.mean_target_length)
                if found
                else (task.input_length, task.target_length)
            )
            examples = min(found.examples if found else _UNKNOWN_SIZE, task.limit or _UNKNOWN_SIZE)
            lengths = (np.array([float(mean) + 1]) for mean in means)
            loads.append(task_load(spec, task, rows, *lengths)._replace(examples=examples))
        return Workload(spec, loads)

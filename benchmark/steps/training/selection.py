"""Tries checkpoints during training, keeps each task's best, and says when to stop early."""

import math
import shutil
import time
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

import torch

from benchmark.atomic import replacing
from benchmark.data.tokenizers.base import Tokenizer
from benchmark.errors import CheckpointError
from benchmark.integrity.damage import damage_in_torch_file
from benchmark.metrics.rules import RULES
from benchmark.settings.sections import Evaluation
from benchmark.steps import ranks
from benchmark.steps.evaluator import Evaluator, evaluator_for
from benchmark.steps.model import Answers, weights_file
from benchmark.steps.sampling import ScoredExamples
from benchmark.steps.step import Job
from benchmark.workspace import CANDIDATE
from lightning_modules.architectures.architecture import Architecture
from lightning_modules.finetuning.methods import merged_weights

if TYPE_CHECKING:
    from benchmark.steps.train import Check, TrainSpec, ValidationSpec


class _Validation(NamedTuple):
    """One task's sets, on which checkpoints are tried."""

    spec: "ValidationSpec"
    sets: list[ScoredExamples]
    evaluator: Evaluator

    def score(self, model: Architecture) -> float | None:
        """Higher is better."""
        by_set = [self.evaluator.rows(model, scored) for scored in self.sets]
        if not all(math.isfinite(row["nll"]) for rows in by_set for row in rows):
            return None
        if self.spec.metrics:
            from benchmark.metrics.scoring import selection_score

            return fmean(selection_score(self.spec.metrics.scoring, rows) for rows in by_set)
        counted = [RULES[self.spec.rule]("nll", rows) if self.spec.rule else rows for rows in by_set]
        return -fmean(math.fsum(row["nll"] for row in rows) / sum(row["tokens"] for row in rows) for rows in counted)


class Selector:
    """Every rank calls it at the same steps. `checks` is all of its state."""

    def __init__(self, job: Job["TrainSpec"], tokenizer: Tokenizer, steps: int) -> None:
        spec, folders = job.spec, iter(job.series("judged"))
        assert spec.selection
        self._folder, self._spec, self._steps, self._validations = job.folder, spec.selection, steps, []
        for validation, task in zip(spec.selection.validations, spec.tasks, strict=True):
            sets = [ScoredExamples(next(folders), spec.selection.limit) for _ in range(validation.sets)]
            metrics = validation.metrics
            settings = Evaluation(max_length=metrics.max_length if metrics else 1, batch_size=spec.check_batch_size)
            answers = metrics or Answers(ranked=None, head=validation.head)
            evaluator = evaluator_for(
                answers, validation.window, tokenizer, spec.precision, int(task.input_length), settings
            )
            self._validations.append(_Validation(validation, sets, replace(evaluator, only_likelihood=not metrics)))
        self.checks: list[Check] = []
        self.validation_seconds = 0.0
        self._kept_for_resuming: set[int] = set()

    def is_due(self, step: int) -> bool:
        if not step:
            return self._spec.start
        if every := self._spec.every:
            return step % every == 0 or step == self._steps
        checks = self._spec.checks or 1
        return step * checks // self._steps > (step - 1) * checks // self._steps

    def check(self, model: Architecture, step: int) -> None:
        began = time.monotonic()
        self.checks.append({"step": step, "merits": [each.score(model) for each in self._validations]})
        self.validation_seconds += time.monotonic() - began
        if ranks.RANK == 0 and step in self._best_steps():
            with replacing(self._folder / CANDIDATE.format(step)) as file:
                torch.save(merged_weights(model), file)
            self._prune()

    @property
    def has_lost_patience(self) -> bool:
        """No task has had a better checkpoint for that many checks."""
        patience, latest = self._spec.patience, max(self._best_steps(), default=0)
        return patience is not None and sum(check["step"] > latest for check in self.checks) >= patience

    def require_candidates(self) -> None:
        """The best weights so far are in no checkpoint, so without them the training must start again."""
        for step in set(self._best_steps()) if ranks.RANK == 0 else ():
            if damage := damage_in_torch_file(self._folder / CANDIDATE.format(step)):
                raise CheckpointError(damage)

    def was_saved(self) -> None:
        """The checkpoint now holds `checks`, so the weights that they point to must outlive any better ones."""
        self._kept_for_resuming = set(self._best_steps())
        if ranks.RANK == 0:
            self._prune()

    def finish(self) -> tuple[int, list[int]]:
        """The steps of the best checkpoints: for all tasks together, and for each.

        They are copied, because a step that is killed before it is complete resumes from its candidates.
        """
        self.require_candidates()
        overall, *by_task = self._best_steps()
        if ranks.RANK == 0:
            for step in {overall, *by_task}:
                shutil.copyfile(self._folder / CANDIDATE.format(step), self._folder / weights_file(step, overall))
        return overall, by_task

    def _best_steps(self) -> list[int]:
        """For the mean of the tasks, then for each. Of equal ones the first, as in T5."""
        scores = [[-math.inf if score is None else score for score in check["merits"]] for check in self.checks]
        columns = zip(*([fmean(row), *row] for row in scores), strict=True)
        return [self.checks[column.index(max(column))]["step"] for column in columns]

    def _prune(self) -> None:
        wanted = {CANDIDATE.format(step) for step in (*self._best_steps(), *self._kept_for_resuming)}
        for path in self._folder.glob(CANDIDATE.format("*")):
            if path.name not in wanted:
                path.unlink()

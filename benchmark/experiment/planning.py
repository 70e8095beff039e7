"""From an arm's settings to the steps of its runs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmark.experiment.arms import Arm
from benchmark.experiment.footprint import Footprint
from benchmark.experiment.loading import Experiment
from benchmark.experiment.preparing import Preparation
from benchmark.experiment.settings import Budget, Finetuning, Pretraining, Settings
from benchmark.experiment.step import Needs, Recipe, Step, changed_fields, digest
from benchmark.experiment.tasks import Task
from lightning_modules.architectures.config import ModelConfig
from lightning_modules.vocabulary import FIRST_PIECE, SENTINELS, embedding_rows

_GUESSED_EXAMPLES = 1000


@dataclass(frozen=True, eq=False)
class Run:
    """One seed of one arm."""

    arm: Arm
    seed: int
    scores: dict[Task, Step]

    @property
    def fingerprint(self) -> str:
        return digest({task.name: step.id for task, step in self.scores.items()})

    def predictions(self, task: Task) -> Step:
        return self.scores[task].inputs["predictions"]

    def training(self) -> dict[str, Step]:
        """Its training steps, by the names of their loss curves."""
        stages = {}
        for task in self.scores:
            last = self.predictions(task).inputs["model"]
            if "corpus" in (first := last.inputs.get("start", last)).inputs:
                stages["pretrain"] = first
            if "examples" in last.inputs:
                stages[f"finetune/{task.name}"] = last
        return stages


class Planner:
    def __init__(self, experiment: Experiment, file_hash: Callable[[Path], str], auto_precision: str) -> None:
        self.preparation = Preparation(experiment, file_hash)
        self._auto_precision = auto_precision

    def runs(self, arm: Arm, seeds: Sequence[int], tasks: Sequence[Task], *, trial: bool = False) -> list[Run]:
        """A tuning trial is scored on a part of the training data, and trained on the rest."""
        tokenizer, settings = self.preparation.tokenizer(arm), arm.settings
        name = f"{arm.name} (trial)" if trial else arm.name
        starts: list[Step | None] = [None] * len(seeds)
        if settings.pretrain:
            recipe, corpus = self._pretraining(name, settings, settings.pretrain), self.preparation.corpus(arm)
            starts = [Step(recipe, seed, tokenizer=tokenizer, corpus=corpus) for seed in seeds]
        runs = [Run(arm, seed, {}) for seed in seeds]
        for task in tasks:
            own = arm.settings_for(task)
            scored = ("train", "held_out") if trial else (own.evaluate.split, "all")
            examples = self.preparation.examples(task, *scored, tokenizer)
            models = starts
            if own.finetune:
                recipe = self._finetuning(f"{name}: fine-tune {task.name}", own, own.finetune)
                train = self.preparation.examples(task, "train", "rest" if trial else "all", tokenizer)
                models = [
                    Step(recipe, seed, tokenizer=tokenizer, examples=train, start=start)
                    for seed, start in zip(seeds, starts, strict=True)
                ]
            predicting = self._predicting(f"{name}: predict {task.name}", own, arm.scored_length(task))
            scoring = Recipe("score", f"{name}: score {task.name}", task.scoring(scored[0]))
            for run, model in zip(runs, models, strict=True):
                predictions = Step(predicting, run.seed, tokenizer=tokenizer, examples=examples, model=model)
                run.scores[task] = Step(scoring, run.seed, predictions=predictions)
        return runs

    def precision(self, settings: Settings) -> str:
        return self._auto_precision if settings.precision == "auto" else settings.precision

    def _pretraining(self, name: str, settings: Settings, stage: Pretraining) -> Recipe:
        budget = stage.budget
        if budget.tokens:
            budget = Budget(steps=math.ceil(budget.tokens / (stage.batch_size * stage.input_length)))
        data = {"objective": changed_fields(stage.objective), "input_length": stage.input_length}
        return self._training(f"{name}: pre-train", settings, stage, budget, data, 2 * stage.input_length)

    def _finetuning(self, label: str, settings: Settings, stage: Finetuning) -> Recipe:
        data = {"input_length": stage.input_length, "target_length": stage.target_length, "limit": stage.train_limit}
        return self._training(label, settings, stage, stage.budget, data, stage.input_length + stage.target_length)

    def _training(
        self,
        label: str,
        settings: Settings,
        stage: Pretraining | Finetuning,
        budget: Budget,
        data: dict[str, Any],
        length: int,
    ) -> Recipe:
        spec = {
            "model": _model(settings.model),
            "optimizer": changed_fields(stage.optimizer),
            "budget": changed_fields(budget),
            "batch_size": stage.batch_size,
            "precision": self.precision(settings),
            "data": data,
        }
        needs = _needs(settings, length, stage.batch_size)
        context = {
            "micro_batch": stage.micro_batch,
            "checkpoint_seconds": settings.checkpoint_seconds,
            "footprint": vars(needs.footprint),
        }
        return Recipe("train", label, spec, context, needs, (budget.steps or _GUESSED_EXAMPLES) * stage.batch_size)

    def _predicting(self, label: str, settings: Settings, input_length: int) -> Recipe:
        evaluate = settings.evaluate
        spec = {
            "model": _model(settings.model),
            "precision": self.precision(settings),
            "input_length": input_length,
            "evaluate": changed_fields(replace(evaluate, split="validation")),
        }
        # Nothing is kept for a backward pass, so this is far less than training needs.
        needs = _needs(settings, input_length + evaluate.max_length, max(1, evaluate.batch_size // 8))
        return Recipe("predict", label, spec, {}, needs, evaluate.limit or _GUESSED_EXAMPLES)


def planned_rows(settings: Settings) -> int:
    """The embedding's rows, unless the text is too little to fill the vocabulary."""
    tokenizer = settings.tokenizer
    return embedding_rows(SENTINELS + (FIRST_PIECE + 256 if tokenizer.kind == "bytes" else tokenizer.vocab_size))


def _needs(settings: Settings, length: int, batch_size: int) -> Needs:
    footprint = Footprint.of(settings.model, planned_rows(settings), length, batch_size)
    return Needs(footprint, settings.devices, settings.slurm)


def _model(model: ModelConfig) -> dict[str, Any]:
    """However the depths were written, the same model has the same id."""
    depths = {"encoder_layers": model.encoder_depth or None, "decoder_layers": model.decoder_depth}
    return {key: value for key, value in changed_fields(model).items() if key != "layers"} | depths

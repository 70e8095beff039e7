"""One seed of one arm, and the steps behind its scores."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from benchmark.canonical import canonical, digest
from benchmark.experiment.arms import Arm
from benchmark.metrics import PER_TOKEN, reads_text
from benchmark.metrics.task_scores import ALWAYS, PHRASING
from benchmark.steps.predict import PredictSpec
from benchmark.steps.prepare.examples import ExamplesSpec
from benchmark.steps.script.spec import ScriptSpec
from benchmark.steps.step import MEMBER_STRIDE, Recipe, Step, of_kind, series
from benchmark.steps.train import TrainSpec
from benchmark.tasks.task import Task
from benchmark.workspace import SCRIPT_STAGE


@dataclass(frozen=True, eq=False)
class Run:
    """One seed of one arm."""

    arm: Arm
    seed: int
    scores: dict[Task, Step]
    """Without the tasks that its model cannot do."""

    def reported(self, task: Task) -> Sequence[str]:
        """The names of all the task's scores, the table's first."""
        return self.scores[task].spec.scoring.reported

    @property
    def fingerprint(self) -> str:
        return digest({task.name: step.id for task, step in self.scores.items()})

    def predictions(self, task: Task) -> Step[PredictSpec]:
        return self.scores[task].inputs["predictions"]

    def phrasings(self, task: Task) -> int:
        """In how many each example is scored."""
        step = self.predictions(task)
        return len(step.spec.sets) // len(one_phrasing(step.recipe, step.inputs))

    def scored_examples(self, task: Task, metric: str | None = None) -> list[object]:
        """Other input templates or label words are fair things to compare. Other rows or answers are another test.

        `metric` is one beside the table's.
        """
        predictions, is_likelihood = self.predictions(task), not reads_text(metric or task.metrics[0])
        if task.corpus:
            return [predictions.inputs["examples"].spec.digest, predictions.spec.evaluate.limit]
        # In their canonical form, since reports store a hash of this.
        sources = list(map(_source_json, one_phrasing(predictions.recipe, predictions.inputs)))
        return [
            *(source.get(key) for source in sources for key in ("contents", "packaged", "hub", "target")),
            *(source[key] for source in sources for key in ("carved", "other_targets", "without") if key in source),
            *(source[key] for source in sources for key in ("choices", "target_is", "messages") if key in source),
            # A likelihood covers the rationale too.
            *(source["rationale"] for source in sources if "rationale" in source and is_likelihood),
            # A longer label word has more bytes to spread the same doubt over.
            *(source.get("words") or source.get("labels") for source in sources if metric in ALWAYS),
            predictions.spec.evaluate.limit,
        ]

    def predicted_units(self, task: Task, metric: str | None = None) -> str | None:
        """Equal for runs whose first metrics compare, or whose `metric` does, as far as their tokenizers go.

        An unknown token is easier to predict than the word, and lower case than the true case.
        """
        settings, tokenizer = self.arm.settings, self.predictions(task).inputs["tokenizer"].id
        metric = metric or task.metrics[0]
        units = tokenizer if metric in PER_TOKEN else None
        has_words = settings.tokenizer.kind == "words" and not settings.tokenizer.pretrained
        lost = [settings.tokenizer.lowercase, has_words and [tokenizer, settings.model.family.copies]]
        return digest([units, lost]) if metric in ALWAYS and any(lost) else units

    def training_for(self, task: Task) -> list[Step[TrainSpec]]:
        """The training steps behind a task's score, each once: member by member, pre-training first."""
        steps: dict[str, Step[TrainSpec]] = {}
        for model in series(self.predictions(task).inputs, "model"):
            chain = [model, *filter(None, [model.inputs.get("start")])]
            steps |= {step.id: step for step in of_kind(reversed(chain), TrainSpec)}
        return list(steps.values())

    def curves(self) -> dict[str, Step]:
        """By stage, the steps that log their progress."""
        return dict(self.training())

    def training(self) -> dict[str, Step[TrainSpec]]:
        """Its training steps, by the names of their loss curves."""
        by_task = {task.name: self.training_for(task) for task in self.scores}
        pretraining = {
            step.spec.digest + _data_id(step) for steps in by_task.values() for step in steps if is_pretraining(step)
        }
        stages = {}
        for task, steps in by_task.items():
            for step in steps:
                member, is_shared = (step.seed or 0) // MEMBER_STRIDE, is_pretraining(step) and len(pretraining) == 1
                name = step.spec.stage + f"/{task}" * (not is_shared) + f"/member_{member + 1}" * bool(member)
                stages[name] = step
        return stages


class ScriptRun(Run):
    """Of a user's script. Each metric is a task, all have the same step, and there is no model and no prediction."""

    @property
    def step(self) -> Step[ScriptSpec]:
        return next(iter(self.scores.values()))

    def reported(self, task: Task) -> Sequence[str]:
        return task.metrics

    def scored_examples(self, task: Task, metric: str | None = None) -> list[object]:
        return []

    def predicted_units(self, task: Task, metric: str | None = None) -> str | None:
        return None

    def training_for(self, task: Task) -> list[Step[TrainSpec]]:
        return []

    def curves(self) -> dict[str, Step]:
        return {SCRIPT_STAGE: self.step}


_source_json = lru_cache(lambda examples: canonical(examples.spec.source))


def one_phrasing(predicting: Recipe[PredictSpec], inputs: dict[str, Step]) -> list[Step[ExamplesSpec]]:
    """The examples that are scored, each once."""
    files = (re.sub(rf"(^|/){PHRASING}\d+$", "", part.name) for part in predicting.spec.sets)
    return list(dict(zip(files, series(inputs, "examples"), strict=True)).values())


def is_pretraining(step: Step[TrainSpec]) -> bool:
    return step.spec.stage == "pretrain"


def _data_id(step: Step) -> str:
    return "".join(examples.id for examples in series(step.inputs, "examples"))

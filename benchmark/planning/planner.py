"""From an arm's settings to the steps of its runs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

from benchmark.experiment.arms import Arm, as_scored
from benchmark.experiment.loading import Experiment
from benchmark.planning import models
from benchmark.planning.held_out import window_of
from benchmark.planning.lengths import Lengths, lengths_of
from benchmark.planning.models import check_suitable, no_head
from benchmark.planning.preparation import Preparation, scored_part
from benchmark.planning.runs import Run, one_phrasing
from benchmark.planning.scripts import Scripts
from benchmark.planning.stages import GUESSED_EXAMPLES, Stage, Stages, answers
from benchmark.settings.sections import AUTO, Evaluation, Settings
from benchmark.steps.model import ChoiceFormat
from benchmark.steps.predict import PredictSpec, ScoredSetSpec
from benchmark.steps.prepare.overlap import OverlapSpec
from benchmark.steps.score import ScoreSpec
from benchmark.steps.step import MEMBER_STRIDE, Findings, Recipe, Step, numbered, series
from benchmark.steps.training.workload import ObjectiveSpec
from benchmark.tasks.task import Task

# Most arms of a large grid are predicted and scored alike, so these are made and hashed once.
_score_spec = lru_cache(lambda task, split: ScoreSpec(scoring=task.scoring(split)))
_shared = lru_cache(lambda spec: spec)


class Planner:
    def __init__(
        self, experiment: Experiment, file_hash: Callable[[Path], str], auto_precision: str, findings: Findings
    ) -> None:
        """It remembers the `findings` that it has asked for, so one that is newly done needs a new planner."""
        self.preparation = Preparation(experiment, file_hash, findings)
        self._auto_precision = auto_precision
        self._lengths = Lengths(experiment, self.preparation, findings)
        self._stages = Stages(experiment, self.preparation, self._lengths, self.precision)
        self._overlap = cache(_overlap)
        self.scripts = Scripts(file_hash)

    def runs(self, arm: Arm, seeds: Sequence[int], tasks: Sequence[Task], *, trial: bool = False) -> list[Run]:
        """A tuning trial is scored on a part of the training data, and trained on the rest."""
        if arm.script:
            return self.scripts.runs(arm, arm.script, seeds, trial)
        name, pretrain = f"{arm.name} (trial)" if trial else arm.name, arm.settings.pretrain
        runs = [Run(arm, seed, {}) for seed in seeds]
        check_suitable(arm)
        pretrained_model = self.preparation.pretrained_model(arm)
        pretraining, starts = None, [[pretrained_model] * arm.settings.ensemble.members for _ in seeds]
        for task in tasks:
            own, heads = arm.settings_for(task), {leaf.head for leaf in task.leaves}
            if None in heads and not own.model.family.generates:
                continue
            if pretrain and (pretraining is None or pretrain.mixture.tasks):
                pretraining = self._stages.stage(arm, "pretrain", task, f"{name}: pre-train", trial)
                starts = [_pretrained(pretraining, seed, pretrained_model, own) for seed in seeds]
            last, weights = pretraining, starts
            if own.finetune and not task.corpus:
                last = self._stages.stage(arm, "finetune", task, f"{name}: fine-tune {task.name}", trial, last)
                weights = [_trained(last, seed, members) for seed, members in zip(seeds, starts, strict=True)]
            learnt = last.heads if last else set(arm.pretrained_model.heads if arm.pretrained_model else ())
            if not (own.model.family.generates or heads <= learnt):
                continue
            split = "train" if trial else own.evaluate.split
            plan_predicting = self._reading if task.corpus else self._predicting
            predicting, inputs = plan_predicting(f"{name}: predict {task.name}", arm, task, split, last)
            scoring = Recipe(f"{name}: score {task.name}", _score_spec(as_scored(arm, task, task), split))
            limit = own.evaluate.limit
            scored = one_phrasing(predicting, inputs)
            overlap = (
                None
                if trial or task.corpus
                else self._overlap(task.name, limit, *_scored_and_seen(scored, pretraining, last))
            )
            for run, members in zip(runs, weights, strict=True):
                # Pretrained weights with no training are the same for every seed.
                seed = run.seed if last else None
                predictions = Step(predicting, seed, **inputs, **numbered("model", members))
                run.scores[task] = Step(scoring, seed, predictions=predictions, overlap=overlap)
        if not runs[0].scores and len(tasks) == len(arm.tasks):
            raise no_head(arm)
        return runs

    def precision(self, settings: Settings) -> str:
        return self._auto_precision if settings.precision == "auto" else settings.precision

    def _reading(
        self, label: str, arm: Arm, task: Task, split: str, last: Stage | None
    ) -> tuple[Recipe[PredictSpec], dict[str, Step]]:
        """The likelihood of a corpus's held-out documents."""
        settings, tokenizer, model = arm.settings_for(task), self.preparation.tokenizer(arm), models.model_spec(arm)
        spec = PredictSpec(
            model=model.model,
            sentinels=model.sentinels,
            adapter_size=None,
            precision=self.precision(settings),
            input_length=2,
            evaluate=Evaluation(limit=settings.evaluate.limit, max_length=(window := window_of(arm, task))),
            sets=(ScoredSetSpec(name="", task=None, ranked=None, rolling=window),),
        )
        recipe = Recipe(label, _shared(spec), models.needs(arm, 1, None, False), GUESSED_EXAMPLES)
        return recipe, {"tokenizer": tokenizer, "examples": self.preparation.held_out.documents(task, split, tokenizer)}

    def _predicting(
        self, label: str, arm: Arm, task: Task, split: str, last: Stage | None
    ) -> tuple[Recipe[PredictSpec], dict[str, Step]]:
        written, (arm, checks) = lengths_of(arm, task), self._lengths.for_scoring(arm, task, split)
        settings, tokenizer = arm.settings_for(task), self.preparation.tokenizer(arm)
        evaluate, input_length = settings.evaluate, arm.finetuning_of(task).input_length
        places = {name: place for place, name in enumerate(last.tasks)} if last else {}
        chosen_for = places if last and last.recipe.spec.selection else {}
        sets, examples = [], []
        for name, leaf, key in as_scored(arm, task, task).scored_sets(split):
            way = answers(leaf, evaluate, _choice_format(arm, last) if leaf.choices else "answer")
            sets.append(ScoredSetSpec(name=name, task=chosen_for.get(leaf.name), **vars(way)))
            examples.append(self.preparation.examples(leaf, split, scored_part(split), tokenizer, key))
        window, more = self._lengths.window(arm, task, last.trained if last else (), examples)
        model = models.model_spec(arm)
        spec = PredictSpec(
            model=model.model,
            sentinels=model.sentinels,
            adapter_size=models.adapter_size(settings),
            precision=self.precision(settings),
            input_length=input_length,
            evaluate=_decoding(evaluate),
            sets=tuple(sets),
            window=window,
            places_in_mixture=tuple(places[leaf.name] for leaf in task.leaves if leaf.name in places),
            fitted=tuple((key, length) for key, length in lengths_of(arm, task).items() if length != written[key]),
        )
        # Nothing is kept for a backward pass, so this is far less than training needs.
        needs = models.needs(arm, max(1, evaluate.batch_size * evaluate.beams // 8), spec.adapter_size, False)
        recipe = Recipe(label, _shared(spec), needs, len(sets) * (evaluate.limit or GUESSED_EXAMPLES), [*checks, *more])
        inputs = {"tokenizer": tokenizer, **numbered("examples", examples)}
        if AUTO in (input_length, evaluate.max_length):
            leaves = as_scored(arm, task, task).leaves
            inputs |= numbered("lengths", (self.preparation.lengths(leaf, split, tokenizer) for leaf in leaves))
        return recipe, inputs


def _choice_format(arm: Arm, last: Stage | None) -> ChoiceFormat:
    """The form of what the model has last learnt."""
    if (last and last.trained) or (arm.pretrained_model and arm.pretrained_model.is_chat):
        return "answer"
    if pretrain := arm.settings.pretrain:
        longest = ObjectiveSpec(pretrain.objective, pretrain.input_length).longest()
        has_inputs = longest.pair > longest.target
    else:
        has_inputs = arm.settings.model.architecture != "decoder_only"
    return "target" if has_inputs else "continuation"


def _scored_and_seen(scored: list[Step], *stages: Stage | None) -> tuple[tuple[Step, ...], ...]:
    """The examples that are scored, those that are trained on, and the corpora."""
    inputs = [stage.inputs for stage in stages if stage]
    training = {step.id: step for each in inputs for step in series(each, "examples")}
    corpora = series(inputs[0], "corpus") if inputs else ()
    return tuple(scored), tuple(training.values()), tuple(corpora)


def _overlap(
    task: str, limit: int | None, scored: tuple[Step, ...], training: tuple[Step, ...], corpora: tuple[Step, ...]
) -> Step | None:
    spec = OverlapSpec(limit=limit, by_head=bool(scored[0].spec.head))
    recipe = Recipe(f"look for {task} in the training data", spec)
    inputs = numbered("examples", scored) | numbered("training", training) | numbered("corpus", corpora)
    return Step(recipe, None, **inputs) if training or corpora else None


def _pretrained(stage: Stage, seed: int, pretrained_model: Step | None, settings: Settings) -> list[Step | None]:
    """What each member of the ensemble starts its fine-tuning from."""
    members = settings.ensemble.members
    if settings.ensemble.from_ == "finetune":
        return _trained(stage, seed, [pretrained_model]) * members
    return _trained(stage, seed, [pretrained_model] * members)


def _trained(stage: Stage, seed: int, starts: Sequence[Step | None]) -> list[Step | None]:
    """The first member is the model of an arm with no ensemble. No member belongs to two seeds."""
    return [
        Step(stage.recipe, seed + member * MEMBER_STRIDE, **stage.inputs, start=start)
        for member, start in enumerate(starts)
    ]


@lru_cache
def _decoding(evaluate: Evaluation) -> Evaluation:
    own = Evaluation(limit=evaluate.limit, max_length=evaluate.max_length, batch_size=evaluate.batch_size)
    return replace(own, beams=evaluate.beams, length_penalty=evaluate.length_penalty) if evaluate.beams > 1 else own

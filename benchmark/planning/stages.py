"""From a stage's settings to the recipe of its training step, with the tasks that it trains on."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmark.data.catalogue.tasks import BENCHMARKS, TASKS
from benchmark.experiment.arms import Arm, as_scored, as_trained
from benchmark.experiment.loading import Experiment
from benchmark.metrics import LIKELIHOOD_METRICS
from benchmark.planning import models
from benchmark.planning.lengths import Lengths, TrainedOn
from benchmark.planning.preparation import Preparation, scored_part
from benchmark.settings import sections
from benchmark.settings.document import Node, from_python
from benchmark.steps.model import Answers, ChoiceFormat
from benchmark.steps.prepare.examples import Part
from benchmark.steps.step import Recipe, Step, numbered
from benchmark.steps.train import MetricsSpec, SelectionSpec, StageName, TrainSpec, ValidationSpec
from benchmark.steps.training.workload import MATCHED, MatchedBudget, ObjectiveSpec, TaskSpec
from benchmark.tasks.reading import read_tasks
from benchmark.tasks.task import Task
from lightning_modules.config.checks import suggestion
from lightning_modules.heads import Head

ALL, OTHERS, OTHER_FAMILIES = "all", "others", "other_families"


class Member(NamedTuple):
    leaf: Task
    owner: Task
    """The task whose settings it takes: itself, or its benchmark."""
    share: float = 1.0
    """Below 1 for rows that the mixture holds twice, as RTE's with both GLUE and SuperGLUE."""


class Mixtures:
    def __init__(self, data_dir: Path | None) -> None:
        self._data_dir = data_dir
        self._from_catalogue = cache(self._read_task)

    def members(self, arm: Arm, stage: str, names: tuple[str, ...] | None, scored: Task) -> list[Member]:
        """With no names, fine-tuning is on the task that is scored, and pre-training on none.

        An encoder-only model leaves out those that it has no head for.
        """
        members = self._members(arm, stage, names, scored)
        can_learn = [each for each in members if each.leaf.head or arm.settings.model.family.generates]
        return [each._replace(leaf=as_trained(arm, each.leaf, each.owner)) for each in can_learn]

    def _members(self, arm: Arm, stage: str, names: tuple[str, ...] | None, scored: Task) -> list[Member]:
        if names is None:
            return [Member(leaf, scored) for leaf in scored.leaves] if stage == "finetune" else []
        node = arm.stacked_for(scored)[f"{stage}.mixture.tasks"].node
        found: dict[str, Member] = {}
        namesakes = {leaf.name: leaf for leaf in scored.leaves}
        for name in names:
            for member in self._named(arm, name, scored, node):
                leaf, other = member.leaf, namesakes.setdefault(member.leaf.name, member.leaf)
                if (leaf.template, leaf.splits) != (other.template, other.splits):
                    raise node.error(f'two different tasks are named "{leaf.name}", one in a benchmark. Rename yours.')
                found.setdefault(leaf.name, member)
        if not found:
            raise node.error(f'without "{scored.name}", no task is left to train on. Add a task, or name others.')
        copies = Counter(member.leaf.same_data for member in found.values())
        return [member._replace(share=1 / copies[member.leaf.same_data]) for member in found.values()]

    def _named(self, arm: Arm, name: str, scored: Task, node: Node) -> list[Member]:
        everything = [Member(leaf, task) for task in arm.tasks if not task.corpus for leaf in task.leaves]
        for spelling in (str, str.casefold):
            wanted = spelling(name)
            if named := [each for each in everything if wanted in map(spelling, (each.leaf.name, each.owner.name))]:
                return named
        if wanted == ALL:
            return everything
        if wanted == OTHERS:
            left_out = {leaf.same_data for leaf in scored.leaves}
            return [each for each in everything if each.leaf.same_data not in left_out]
        if wanted == OTHER_FAMILIES:
            left_out = {name for leaf in scored.leaves for name in (leaf.family_name, leaf.same_data)}
            return [each for each in everything if left_out.isdisjoint((each.leaf.family_name, each.leaf.same_data))]
        known = [
            *(task.name for task in arm.tasks if not task.corpus),
            ALL,
            OTHERS,
            OTHER_FAMILIES,
            *TASKS,
            *BENCHMARKS,
        ]
        if wanted not in known:
            raise node.error(f'unknown task "{name}". {suggestion(name, dict.fromkeys(known))}')
        task = self._from_catalogue(wanted, node.place)
        return [Member(leaf, task) for leaf in task.leaves]

    def _read_task(self, name: str, place: str) -> Task:
        return read_tasks(from_python([name], place), self._data_dir)[0]


GUESSED_EXAMPLES = 1000
_GUESSED_STEPS = 1000


class Stage(NamedTuple):
    recipe: Recipe[TrainSpec]
    inputs: dict[str, Step]
    """Without the weights that it starts from."""
    tasks: list[str]
    """The names of those that it trains on."""
    heads: set[Head | None]
    trained: list[TrainedOn]
    """In this stage and the one before."""


class Stages:
    def __init__(
        self,
        experiment: Experiment,
        preparation: Preparation,
        lengths: Lengths,
        precision: Callable[[sections.Settings], str],
    ) -> None:
        self._experiment, self._preparation, self._precision = experiment, preparation, precision
        self._lengths, self._mixtures = lengths, Mixtures(experiment.data_dir)

    def stage(
        self, arm: Arm, name: StageName, scored: Task, label: str, trial: bool, before: Stage | None = None
    ) -> Stage:
        """A tuning trial never trains on held-out data, nor sees validation data."""
        arm, fitting = self._lengths.for_training(arm)
        checks, trained = list(fitting), list(before.trained if before else ())
        settings = arm.settings_for(scored) if name == "finetune" else arm.settings
        stage: sections.Pretraining | sections.Finetuning = getattr(settings, name)
        finetune = stage if isinstance(stage, sections.Finetuning) else None
        members = self._mixtures.members(arm, name, stage.mixture.tasks, scored)
        tasks = tuple(_task_spec(arm.finetuning_of(each.owner), each) for each in members)
        inputs = {"tokenizer": (tokenizer := self._preparation.tokenizer(arm))}
        budget, corpus, corpora, selection = stage.budget, None, [], None
        if isinstance(stage, sections.Pretraining) and stage.mixture.corpus:
            inputs |= numbered("corpus", corpora := self._preparation.corpora(arm))
            texts = [task for task in arm.tasks if task.corpus and settings.model.family.generates]
            documents = self._preparation.held_out.documents
            inputs |= numbered("tracked", (documents(task, "validation", tokenizer) for task in texts))
            held_out, shares = stage.corpus.held_out, tuple(stage.shares.values()) if len(corpora) > 1 else ()
            corpus = ObjectiveSpec(
                stage.objective, stage.input_length, stage.repeats, held_out, stage.length_warmup, shares
            )
            if budget.tokens and not members:  # so that the same budget has the same id in either unit
                budget = sections.Budget(steps=math.ceil(budget.tokens / (stage.batch_size * stage.input_length)))
        if not (members or corpora):
            raise arm.stacked_for(scored)[f"{name}.mixture.tasks"].node.error(
                f'"{arm.name}" is encoder-only, and has a head for none of these tasks. Name others.'
            )

        if finetuning := finetune or (arm.finetuning_of(None) if members else None):
            split = finetuning.selection.split
            # No stage may choose its checkpoint on rows that this one has learnt, under whichever name.
            rows = {member.leaf.same_data for member in members}
            readers = [task for task in arm.tasks if any(leaf.same_data in rows for leaf in task.leaves)]
            splits = {arm.finetuning_of(task).selection.split for task in (*readers, *(each.owner for each in members))}
            holds_out = trial or split == "held_out" or ("held_out" in splits and name == "pretrain")
            part: Part = "rest" if holds_out else "all"
            # A mixture is the same for all tasks that it may be scored on, so that they share its training.
            guarded = (task for task in (arm.tasks if stage.mixture.tasks else [scored]) if not task.corpus)
            others = tuple(leaf for task in guarded for leaf in task.leaves)
            examples = [self._preparation.training_examples(m.leaf, part, tokenizer, others) for m in members]
            for step in examples if name == "pretrain" else ():
                self._preparation.held_out.check_apart(step.spec.source)
            inputs |= numbered("examples", examples)
            for step, task in zip(examples, tasks, strict=True):
                trained.append(TrainedOn(step, task.input_length, task.target_length))
            if split != "last" and (finetune or not settings.finetune):
                # Unfreezing must run its course, or the lower layers would never train.
                patience = finetune.patience if finetune and finetune.method != "gradual_unfreezing" else None
                selection, sets, more = self._selection(arm, finetuning.selection, patience, members, trained, trial)
                checks += more
                inputs |= numbered("judged", sets)
        lengths = [length for task in tasks for length in (task.input_length, task.target_length)]
        lengths += [each.metrics.max_length for each in (selection.validations if selection else ()) if each.metrics]
        if sections.AUTO in lengths:
            inputs |= numbered("lengths", (self._preparation.lengths(m.leaf, "train", tokenizer) for m in members))

        model, method = models.model_spec(arm), finetune.method if finetune else "full"
        follows_rule = members or not (corpus and corpus.shares)
        spec = TrainSpec(
            model=model.model,
            sentinels=model.sentinels,
            adapter_size=models.adapter_size(settings) if finetune else None,
            stage=name,
            optimizer=stage.optimizer,
            budget=budget,
            batch_size=stage.batch_size,
            precision=self._precision(settings),
            corpus=corpus,
            tasks=tasks,
            mixing=_mixing(stage.mixture) if len(members) + len(corpora) > 1 and follows_rule else None,
            method=method,
            lora=models.lora_spec(arm, scored) if method == "lora" else None,
            sampling=finetune.scheduled_sampling if finetune else 0.0,
            selection=selection,
            micro_batch=stage.micro_batch,
            checkpoint_seconds=settings.checkpoint_seconds,
            checkpoint_activations=settings.checkpoint_activations,
            compile=settings.compile,
            check_batch_size=settings.evaluate.batch_size,
            credits=[credit for member in members for credit in member.leaf.credits],
        )
        if budget.flops == sections.AS_BASELINE:
            spec, inputs = self._match_baseline(arm, scored, spec, inputs, trial)
            checks += self._lengths.for_training(self._experiment.written_baseline(arm)).checks
        trains_all = method not in ("lora", "adapters")
        needs = models.needs(arm, stage.batch_size, spec.adapter_size, trains_all, stage.micro_batch)
        steps = spec.budget.steps if isinstance(spec.budget, sections.Budget) else None
        recipe = Recipe(label, spec, needs, (steps or _GUESSED_STEPS) * stage.batch_size, checks)
        names, heads = [member.leaf.name for member in members], {member.leaf.head for member in members}
        return Stage(recipe, inputs, names, heads, trained)

    def _selection(
        self,
        arm: Arm,
        selection: sections.Selection,
        patience: int | None,
        members: list[Member],
        trained: list[TrainedOn],
        trial: bool,
    ) -> tuple[SelectionSpec, list[Step], list[Step]]:
        """Also the examples that choose the checkpoint, and the checks that its spec rests on."""
        split = "train" if trial or selection.split == "held_out" else "validation"
        tokenizer, part = self._preparation.tokenizer(arm), scored_part(split)
        validations, all_sets, checks = [], list[Step](), list[Step]()
        for learnt, owner, _ in members:
            leaf = learnt if split == "train" else as_scored(arm, learnt, owner)
            sets, scoring, window, metrics = leaf.scored_sets(split), leaf.leaf_scoring(split), None, None
            examples = [self._preparation.examples(each.task, split, part, tokenizer, each.key) for each in sets]
            if selection.criterion == "nll" or leaf.metrics[0] in LIKELIHOOD_METRICS:
                window, more = self._lengths.window(arm, owner, trained, examples)
                checks += more
            if selection.criterion == "metrics":
                evaluate = arm.settings_for(owner).evaluate
                metrics = MetricsSpec(scoring=scoring, max_length=evaluate.max_length, **vars(answers(leaf, evaluate)))
            all_sets += examples
            validations.append(
                ValidationSpec(sets=len(sets), rule=scoring.rule, head=leaf.asked_head, window=window, metrics=metrics)
            )
        spec = SelectionSpec(
            by=selection.criterion,
            checks=None if selection.every else selection.checks,
            every=selection.every,
            limit=selection.limit,
            patience=patience,
            start=selection.start,
            validations=tuple(validations),
        )
        return spec, all_sets, checks

    def _match_baseline(
        self, arm: Arm, scored: Task, spec: TrainSpec, inputs: dict[str, Step], trial: bool
    ) -> tuple[TrainSpec, dict[str, Step]]:
        """What an example costs is known only once the data is tokenized, so the step gets the baseline's as well."""
        name, baseline = spec.stage, self._experiment.written_baseline(arm)
        namesake = next((task for task in baseline.tasks if task.name == scored.name), scored)
        if not getattr(baseline.settings_for(namesake), name):
            raise arm.stacked_for(scored)[f"{name}.budget.flops"].node.error(
                f'the baseline, "{baseline.name}", has {name}: null, so there is nothing to match. Give a number.'
            )
        theirs = self.stage(baseline, name, namesake, "", trial)
        like, data = theirs.recipe.spec.cost, _data(theirs.inputs)
        ours, their_ids = ({key: step.id for key, step in each.items()} for each in (_data(inputs), data))
        if ours == their_ids and replace(spec.cost, budget=like.budget) == like:
            return replace(spec, budget=like.budget), inputs
        spec = replace(spec, budget=MatchedBudget(like), matched_rows=models.planned_rows(baseline))
        return spec, inputs | {MATCHED + key: step for key, step in data.items()}


def answers(leaf: Task, evaluate: sections.Evaluation, choice_format: ChoiceFormat = "answer") -> Answers:
    if leaf.choices:
        return Answers(ranked=None, choices=choice_format)
    if leaf.prompt_options.by_head or leaf.template.rationale:
        return Answers(ranked=None, head=leaf.asked_head, rationale=not leaf.asked_head)
    return Answers(ranked=leaf.answers if evaluate.rank_labels else None)


def _data(inputs: dict[str, Step]) -> dict[str, Step]:
    return {key: step for key, step in inputs.items() if not key.startswith(("judged", "tracked"))}


def _task_spec(finetuning: sections.Finetuning, member: Member) -> TaskSpec:
    lengths = finetuning.input_length, finetuning.target_length
    return TaskSpec(*lengths, finetuning.train_limit, finetuning.packed, member.share, member.leaf.asked_head)


def _mixing(mixture: sections.TaskMixture) -> sections.TaskMixture:
    return sections.TaskMixture(
        None, mixture.rule, None if mixture.rule == "equal" else mixture.cap, mixture.temperature
    )

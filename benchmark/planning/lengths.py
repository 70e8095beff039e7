"""Lengths that follow from the data: those that a user's own task needs, and those that a model has trained on."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from benchmark.errors import InputError
from benchmark.experiment.arms import Arm, as_scored, as_trained
from benchmark.experiment.loading import Experiment
from benchmark.metrics import LIKELIHOOD_METRICS
from benchmark.planning.preparation import Preparation, scored_part
from benchmark.settings.keys import Assignment
from benchmark.settings.sections import LONGEST
from benchmark.steps.model import WindowSpec
from benchmark.steps.prepare.examples import Part
from benchmark.steps.prepare.lengths import LongestResult, LongestSpec
from benchmark.steps.step import Findings, Recipe, Step, numbered
from benchmark.steps.training.workload import ObjectiveSpec
from benchmark.tasks.task import Task

INPUT, TARGET, OUTPUT = "finetune.input_length", "finetune.target_length", "evaluate.max_length"
_SLACK, _LEAST_SLACK = 1.25, 8
"""Scored examples are often a little longer than the longest that was trained on."""


class Fitted(NamedTuple):
    arm: Arm
    checks: tuple[Step, ...]


class TrainedOn(NamedTuple):
    """A task's examples, and the lengths that they were cut at."""

    examples: Step
    input_length: int | str
    target_length: int | str


class Lengths:
    def __init__(self, experiment: Experiment, preparation: Preparation, findings: Findings) -> None:
        self._scale, self._preparation, self._findings = experiment.of_scale, preparation, findings
        self._longest = cache(_longest)
        self.for_training = cache(self._for_training)

    def _for_training(self, arm: Arm) -> Fitted:
        """It does not depend on the split that is scored, so --split test finds the models again."""
        fitted, stages = Fitted(arm, ()), (arm.settings.pretrain, arm.settings.finetune)
        for task in arm.tasks:
            is_trained = arm.settings_for(task).finetune or any(stage and stage.mixture.tasks for stage in stages)
            if is_trained and "train" in task.splits and (keys := self._unset(arm, task)):
                selection = arm.finetuning_of(task).selection
                parts: tuple[Part, ...] = ("rest", "held_out") if selection.split == "held_out" else ("all",)
                examples = [self._examples(arm, as_trained(arm, task, task), "train", part) for part in parts]
                examples += self._scored(arm, task, "validation") if selection.split == "validation" else []
                keys = [key for key in keys if key != OUTPUT or selection.criterion == "metrics"]
                fitted = self._fit(fitted, task, keys, examples)
        return fitted

    def for_scoring(self, arm: Arm, task: Task, split: str) -> Fitted:
        fitted, keys = self.for_training(arm), [key for key in self._unset(arm, task) if key != TARGET]
        return self._fit(fitted, task, keys, self._scored(arm, task, split)) if keys else fitted

    def window(
        self, arm: Arm, task: Task, trained: Sequence[TrainedOn], scored: Sequence[Step]
    ) -> tuple[WindowSpec | None, list[Step]]:
        """What keeps likelihoods within the trained lengths, if any would pass them, and the checks that this rests on.

        How long a text a pretrained model has trained on is not known.
        """
        model, pretrain = arm.settings.model, arm.settings.pretrain
        if arm.pretrained_model or not model.family.generates or arm.settings_for(task).evaluate.extrapolate:
            return None, []
        checks: list[Step] = [self._longest(*scored), *(self._longest(each.examples) for each in trained)]
        if len(found := list(filter(None, map(self._findings, checks)))) < len(checks):
            return None, checks
        needed = _as_cut(found[0], arm.finetuning_of(task).input_length, math.inf)
        reaches = [_as_cut(_with_slack(own), *each[1:]) for own, each in zip(found[1:], trained, strict=True)]

        def reach() -> LongestResult:
            sides = ([each.input, each.target, each.pair] for each in reaches)
            input, target, pair = map(max, zip([0, 0, 0], *sides, strict=True))
            return LongestResult(input=input, target=target, pair=pair)

        def is_within(most: LongestResult) -> bool:
            if model.has_two_stacks:
                return needed.input <= most.input and needed.target <= most.target
            return needed.pair <= most.pair

        if pretrain and pretrain.mixture.corpus and not is_within(reach()):
            reaches.append(ObjectiveSpec(pretrain.objective, pretrain.input_length).longest())
        if is_within(most := reach()):
            return None, checks
        if model.has_two_stacks:
            return WindowSpec(most.input, most.target), checks
        return WindowSpec(most.pair, continues=not trained), checks

    def _unset(self, arm: Arm, task: Task) -> list[str]:
        """The lengths of a user's own task that it needs, and that only the scale or a default gives."""
        generates = arm.settings.model.family.generates
        if task.entry or task.members or not (generates or task.head):
            return []
        stacked, is_ranked = arm.stacked_for(task), task.labels and arm.settings_for(task).evaluate.rank_labels
        writes = generates and not is_ranked and not set(task.metrics) <= set(LIKELIHOOD_METRICS)
        keys = [INPUT, *[TARGET] * generates, *[OUTPUT] * writes]
        return [key for key in keys if key not in stacked or stacked[key] is self._scale.get(key)]

    def _scored(self, arm: Arm, task: Task, split: str) -> list[Step]:
        sets = as_scored(arm, task, task).scored_sets(split)
        return [self._examples(arm, each.task, split, scored_part(split), each.key) for each in sets]

    def _examples(self, arm: Arm, task: Task, split: str, part: Part, key: str = "") -> Step:
        """With room for all its shots and turns."""
        if task.prompt_options.input_length:
            task = task.with_prompts(task.prompt_options._replace(input_length=LONGEST))
        return self._preparation.examples(task, split, part, self._preparation.tokenizer(arm), key)

    def _fit(self, fitted: Fitted, task: Task, keys: list[str], examples: list[Step]) -> Fitted:
        arm, check = fitted.arm, self._longest(*examples)
        if found := self._findings(check):
            # An output's end token does not count towards its length.
            lengths = {INPUT: found.input, TARGET: found.target, OUTPUT: found.target - 1}
            arm = _with_room(arm, task, {key: lengths[key] for key in keys})
        return Fitted(arm, (*fitted.checks, check))


def lengths_of(arm: Arm, task: Task) -> dict[str, Any]:
    finetuning = arm.finetuning_of(task)
    return {
        INPUT: finetuning.input_length,
        TARGET: finetuning.target_length,
        OUTPUT: arm.settings_for(task).evaluate.max_length,
    }


def _with_room(arm: Arm, task: Task, needed: dict[str, int]) -> Arm:
    def lacking(each: Arm) -> dict[str, int]:
        return {key: length for key, length in needed.items() if length > lengths_of(each, task)[key]}

    if not (short := lacking(arm)):
        return arm
    key = max(short, key=short.__getitem__)
    if not (obstacle := _obstacle(arm, needed, short[key])):
        # Where inputs and targets share a pretrained model's positions, one may have to give way to the other.
        for lengths in (short, needed):
            longer = arm.changed({name: Assignment(max(2, each), task.node) for name, each in lengths.items()}, task)
            with suppress(InputError):
                if not lacking(longer):
                    return longer
        obstacle = f'the model of "{arm.name}" has too few positions'
    raise task.node.error(
        f"its longest {'input' if key == INPUT else 'target'} takes {short[key]:,} tokens, but {obstacle}. "
        f"Shorten it, or set {key} to the length that you want, which cuts what is longer."
    )


def _obstacle(arm: Arm, needed: dict[str, int], longest: int) -> str | None:
    model = arm.settings.model
    if longest > LONGEST:
        return f"lengths are fitted to the data only up to {LONGEST:,}"
    together = needed.get(INPUT, 0) + max(needed.get(TARGET, 0), needed.get(OUTPUT, 0))
    has_table = not arm.pretrained_model and model.positions == "learned" and "positions" not in model.ignored
    if has_table and (longest if model.has_two_stacks else together) > model.max_positions:
        return f"model.max_positions is {model.max_positions:,}"
    return None


def _longest(*examples: Step) -> Step[LongestSpec]:
    label = f"measure {examples[0].recipe.label.removeprefix('tokenize ')}"
    return Step(Recipe(label, LongestSpec()), None, **numbered("examples", examples))


def _with_slack(longest: LongestResult) -> LongestResult:
    sides = (longest.input, longest.target, longest.pair)
    input, target, pair = (max(round(_SLACK * length), length + _LEAST_SLACK) for length in sides)
    return LongestResult(input=input, target=target, pair=pair)


def _as_cut(longest: LongestResult, *limits: float | str) -> LongestResult:
    sides = zip((longest.input, longest.target), limits, strict=True)
    input, target = (int(min(length, LONGEST if isinstance(limit, str) else limit)) for length, limit in sides)
    return LongestResult(input=input, target=target, pair=min(longest.pair, input + target))

"""An arm: its layers, the settings that follow from them, and how it puts a task to its model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from benchmark.data.pretrained_model import PretrainedModel
from benchmark.experiment.script import Script, read_script
from benchmark.settings import pretrained
from benchmark.settings.keys import Layer
from benchmark.settings.layers import build, build_section, revived, stack
from benchmark.settings.script import COMMAND
from benchmark.settings.sections import LONGEST, Finetuning, Settings
from benchmark.tasks.task import PromptOptions, Task


@dataclass(frozen=True, eq=False)
class Arm:
    name: str
    tasks: list[Task]
    shared: Callable[[str | None], Layer]
    """The scale and the file's shared settings, stacked for a task or for none."""
    overrides: list[Layer]
    """From the command line."""
    changes: list[Layer]
    """The arm's own, and after them what tuning chose for it."""
    task_changes: Mapping[str, list[Layer]]

    def before_changes(self, task: Task | None = None) -> Layer:
        """All but the arm's own layers."""
        name = task.name if task else None
        return stack(self.shared(name), task.settings if task else {}, *self.overrides, task=name)

    @cached_property
    def stacked(self) -> Layer:
        return self._stack(None)

    @cached_property
    def settings(self) -> Settings:
        return build(self.stacked)

    @cached_property
    def script(self) -> Script | None:
        """Then of `settings` only `devices` and `slurm` count, and its tasks are the script's metrics."""
        return read_script(self.stacked, self.name) if COMMAND in self.stacked else None

    def settings_for(self, task: Task) -> Settings:
        if task not in self._for_tasks:
            stacked = self.stacked_for(task)
            self._for_tasks[task] = self.settings if stacked == self.stacked else build(stacked)
        return self._for_tasks[task]

    @cached_property
    def _for_tasks(self) -> dict[Task, Settings]:
        return {}

    @cached_property
    def pretrained_model(self) -> PretrainedModel | None:
        return pretrained.pretrained_model(self.stacked)

    def stacked_for(self, task: Task) -> Layer:
        return stack(self._stack(task), *self.task_changes.get(task.name, []))

    def finetuning_of(self, task: Task | None) -> Finetuning:
        """A task's lengths and choice of checkpoint hold wherever it is read, even with no fine-tuning."""
        if task is None:
            return self.settings.finetune or build_section(self.stacked, "finetune")
        return self.settings_for(task).finetune or build_section(self.stacked_for(task), "finetune")

    def changed(self, layer: Layer, task: Task | None = None) -> "Arm":
        if task is None:
            return replace(self, changes=[*self.changes, layer])
        for_task = [*self.task_changes.get(task.name, []), layer]
        return replace(self, task_changes={**self.task_changes, task.name: for_task})

    def _stack(self, task: Task | None) -> Layer:
        return stack(revived(self.before_changes(task), self.changes), *self.changes, task=task.name if task else None)


def as_trained(arm: Arm, task: Task, owner: Task) -> Task:
    """`owner` is the task whose settings it takes: itself, or its benchmark."""
    finetuning = arm.finetuning_of(owner)
    return task.with_prompts(_prompt_options(arm, owner, finetuning.phrasings, finetuning.shots))


def as_scored(arm: Arm, task: Task, owner: Task) -> Task:
    finetuning, evaluate = arm.finetuning_of(owner), arm.settings_for(owner).evaluate
    phrasings = finetuning.phrasings if evaluate.phrasings is None else evaluate.phrasings
    shots = finetuning.shots if evaluate.shots is None else evaluate.shots
    return task.with_prompts(_prompt_options(arm, owner, phrasings, shots)._replace(scores_each=True))


def _prompt_options(arm: Arm, owner: Task, phrasings: int | None, shots: int) -> PromptOptions:
    finetuning = arm.finetuning_of(owner)
    room = LONGEST if isinstance(finetuning.input_length, str) else finetuning.input_length
    if not arm.settings.model.family.generates:
        return PromptOptions(phrasings, input_length=room if owner.messages else None, by_head=True)
    return PromptOptions(phrasings, shots, room if shots or owner.messages else None, finetuning.rationale)


def check_writable(arm: Arm) -> None:
    tokenizer = arm.settings.tokenizer
    is_ours = not (tokenizer.pretrained or arm.pretrained_model)
    for task in arm.tasks:
        for leaf in task.leaves:
            if "unknown_word_recall" in leaf.metrics and not (is_ours and tokenizer.kind == "words"):
                raise leaf.node.error(
                    f'unknown_word_recall needs unknown words, and the tokenizer of "{arm.name}" spells every word. '
                    + ("Set tokenizer.kind: words, or remove the metric." if is_ours else "Remove the metric.")
                )
            asked = (way(arm, leaf, task).template.phrasings for way in (as_trained, as_scored))
            if is_ours and tokenizer.kind == "words" and not leaf.phrasings and any(asked):
                raise leaf.node.error(
                    f'the word-level tokenizer of "{arm.name}" never learns the words of the catalogue\'s phrasings. '
                    "Choose another tokenizer.kind, or list phrasings of your own."
                )
            capitals = [label for label in leaf.labels or () if label != label.lower()]
            writes = arm.settings.model.family.generates and not arm.settings_for(task).evaluate.rank_labels
            if capitals and is_ours and tokenizer.lowercase and writes:
                raise leaf.node.error(
                    f'with tokenizer.lowercase, "{arm.name}" can never write the label "{capitals[0]}". '
                    "Write the labels in lower case, or set evaluate.rank_labels: true."
                )

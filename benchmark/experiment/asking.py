"""How an arm puts a task to its model: in which words, with which examples, and through which head."""

from benchmark.experiment.arms import Arm
from benchmark.experiment.auto_lengths import LONGEST
from benchmark.experiment.task import Asking, Task


def as_trained(arm: Arm, task: Task, owner: Task) -> Task:
    """`owner` is the task whose settings it takes: itself, or its benchmark."""
    handling = arm.handling_of(owner)
    return task.asked(_asking(arm, owner, handling.phrasings, handling.shots))


def as_scored(arm: Arm, task: Task, owner: Task) -> Task:
    handling, evaluate = arm.handling_of(owner), arm.settings_for(owner).evaluate
    phrasings = handling.phrasings if evaluate.phrasings is None else evaluate.phrasings
    shots = handling.shots if evaluate.shots is None else evaluate.shots
    return task.asked(_asking(arm, owner, phrasings, shots)._replace(scores_each=True))


def _asking(arm: Arm, owner: Task, phrasings: int | None, shots: int) -> Asking:
    if not arm.settings.model.family.generates:
        return Asking(phrasings, by_head=True)
    handling = arm.handling_of(owner)
    room = LONGEST if isinstance(handling.input_length, str) else handling.input_length
    return Asking(phrasings, shots, room if shots else None, handling.rationale)

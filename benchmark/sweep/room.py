"""Refuses a scored example that a wrapped model has too few positions for. Its likelihood takes the whole reference."""

from benchmark.experiment.planning import Run
from benchmark.experiment.series import series
from benchmark.steps.examples import ScoredExamples
from benchmark.workspace import Workspace


def check_room(run: Run, workspace: Workspace) -> None:
    """As far as the data is prepared."""
    wrapping, model = run.arm.released and run.arm.released.wrapping, run.arm.settings.model
    if not (wrapping and wrapping.positions and model.family.generates):
        return
    framing = wrapping.framing
    for task in run.scores:
        step = run.predictions(task)
        spec, sets = step.recipe.spec, () if workspace.is_done(step.id) else series(step.inputs, "examples")
        for prepared in (each for each in sets if workspace.has_files(each.id)):
            scored = ScoredExamples(workspace.step(prepared.id), spec["evaluate"].get("limit"))
            lengths = scored.targets.lengths() - 1 + len(framing.start)
            if not model.has_two_stacks:
                frame = len(framing.before) + len(framing.after) - len(framing.start)
                lengths = lengths + scored.inputs.lengths().clip(max=spec["input_length"]) - 1 + frame
            if lengths.max() > wrapping.positions:
                number = scored.texts[lengths.argmax()]["id"] + 1
                raise task.node.error(
                    f'scored example {number:,} needs {lengths.max():,} positions, and "{run.arm.name}" has '
                    f"{wrapping.positions:,}. Shorten its reference, or lower finetune.input_length."
                )

"""One trained model in a workspace, found by arm, seed and task. Finding it changes nothing."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from benchmark.data.conversations import USER, Conversation, Message, read_messages
from benchmark.errors import InputError
from benchmark.experiment.arms import Arm, as_scored
from benchmark.experiment.loading import Experiment
from benchmark.launchers.launcher import Launch, job_for, threads_for
from benchmark.planning.runs import Run
from benchmark.settings.document import from_python
from benchmark.steps.predict import PredictSpec
from benchmark.steps.step import Job, Step, series
from benchmark.steps.train import TrainSpec
from benchmark.sweep.sweep import ArmPlan, Sweep
from benchmark.tasks import templates
from benchmark.tasks.task import Task
from benchmark.workspace import Workspace


@dataclass(frozen=True)
class TrainedModel:
    experiment: Experiment
    run: Run
    task: Task
    """Never a benchmark, but one of its members."""
    job: Job[PredictSpec]
    """Its predict step, placed on this machine."""
    set: int
    """Which of that step's sets is the task's."""
    training: Sequence[Step[TrainSpec]]
    scores: Mapping[str, float] | None
    corpus_credits: Sequence[str]

    @property
    def arm(self) -> str:
        return self.run.arm.name

    @property
    def seed(self) -> int:
        return self.run.seed

    @property
    def template(self) -> str:
        """Of several phrasings, the first."""
        return (self.task.template.phrasings or [self.task.input])[0]

    def input_for(self, text: str) -> str:
        """A text fills the template's one column. It is the whole input if it fits already, or if there are more.

        In a conversation it is the user's message, or all messages as JSON.
        """
        if self.task.messages:
            return _conversation(text)
        template = self.template
        if len(columns := templates.columns(template)) != 1:
            return text
        prefix, *rest = templates.fill(template, {columns[0]: "\0"}).split("\0")
        if re.fullmatch(re.escape(prefix) + "(?P<value>.*)" + "(?P=value)".join(map(re.escape, rest)), text, re.S):
            return text
        return templates.fill(template, {columns[0]: text.removeprefix(prefix)})


def _conversation(text: str) -> Conversation:
    if not re.match(r'\s*\[\s*\{\s*"', text):
        return Conversation([Message(USER, text)])
    messages = read_messages(text, "the text")
    if not messages or messages[-1].role != USER:
        raise InputError("the conversation does not end with a message of the user, so there is nothing to answer.")
    return Conversation(messages)


def find_model(
    experiment: Experiment, workspace: Workspace, arm: str | None, seed: int | None, task: str | None
) -> TrainedModel:
    """By default the baseline, the first seed and the only task."""
    experiment.require_model("Loading a model")
    arms = {each.name: each for each in experiment.arms}
    arm = experiment.baseline if arm is None else from_python(arm, "--arm").choice("arm", arms)
    seed = experiment.seeds[0] if seed is None else seed
    scored, leaf = _chosen_task(arms[arm], task)

    sweep = Sweep(replace(experiment, arms=[arms[arm]], seeds=[seed], looks=None), workspace, Launch())
    (run,) = sweep.plans[arm].runs
    if scored not in run.scores:
        raise InputError(f'arm "{arm}" is encoder-only, and has no head for {scored.name}. Choose another --task.')
    predicting = run.predictions(scored)
    # A seed that the file does not list may still have been run, with --seeds.
    if seed not in experiment.seeds and not any(workspace.is_done(step.id) for step in run.training_for(scored)):
        raise InputError(
            f"--seed: unknown seed {seed}. Choose from: {', '.join(map(str, experiment.seeds))}. "
            "For another, give the --seeds, --scale, --set and --workspace that it ran with."
        )
    if reason := _why_unusable(sweep, sweep.plans[arm], scored):
        raise InputError(f'arm "{arm}", seed {seed}, task {leaf.name}: {reason}')

    needs, machine = predicting.recipe.needs, sweep.machine
    threads = min(threads_for(predicting.footprint(workspace)), machine.cores) if needs else 1
    job = job_for(predicting, workspace, threads, on_gpu=bool(machine.gpus))
    leaves = [each.task for each in as_scored(arms[arm], scored, scored).scored_sets(experiment.split)]
    first = [each.name for each in leaves].index(leaf.name)
    training = run.training_for(scored)
    reads_corpus = any("corpus" in step.inputs for step in training)
    credits = list(filter(None, sweep.planner.preparation.corpus_credits(run.arm))) if reads_corpus else []
    scores = sweep.outcomes(run)[scored].scores
    return TrainedModel(experiment, run, leaves[first], job, first, training, scores, credits)


def _chosen_task(arm: Arm, name: str | None) -> tuple[Task, Task]:
    """The task that is scored, and the same again or its member. A task of its own hides a member of that name."""
    uses = Counter(leaf.name for task in arm.tasks for leaf in task.leaves)
    members = [(task, member) for task in arm.tasks for member in task.members]
    known = {task.name: (task, task) for task in arm.tasks if not task.members}
    known |= {f"{task.name}/" * (uses[leaf.name] > 1) + leaf.name: (task, leaf) for task, leaf in members}
    if name is None:
        if len(known) > 1:
            raise InputError(f'arm "{arm.name}" has several tasks. Choose one with --task: {", ".join(known)}.')
        return next(iter(known.values()))
    known |= {f"{task.name}/{leaf.name}": (task, leaf) for task, leaf in members}
    benchmarks = {task.name: task for task in arm.tasks if task.members}
    name = from_python(name, "--task").choice("task", [*known, *benchmarks])
    if name not in known:
        listing = ", ".join(f"{name}/{member.name}" for member in benchmarks[name].members)
        raise InputError(f"--task: {name} is a benchmark. Choose one of its members: {listing}.")
    return known[name]


def _why_unusable(sweep: Sweep, plan: ArmPlan, task: Task) -> str | None:
    """A model is usable as soon as it is trained, whether or not it has been scored."""
    workspace, (run,) = sweep.workspace, plan.runs
    found, inputs = sweep.outcomes(run)[task], run.predictions(task).inputs
    needed = [inputs["tokenizer"], *series(inputs, "model")]
    if found.status == "diverged":
        return f"the run diverged, so it has no model. {found.cause}"
    for step in needed if plan.is_final else ():
        if damage := workspace.damage(step.id, thorough=True):
            return f"it cannot be loaded, since {damage}. Delete that file, and run the experiment to make it again."
        if workspace.is_outdated(step.id):
            return f"{step.label} is to be computed again. Run the experiment first."
    if not plan.is_final or not all(workspace.is_done(step.id) for step in needed):
        if found.status == "failed":
            return f"the run failed, so it has no model. Running it again retries. The cause was in {found.cause}"
        return (
            f"it is not {'trained' if plan.is_final else 'tuned and trained'} yet in {workspace.root}. "
            "Run it first, or give the --scale, --seeds, --set and --workspace that it ran with."
        )
    if not all(workspace.has_files(step.id) for step in needed):
        # run does nothing while the scores are there. Another limit would also change what tuning chooses.
        how = "in another --workspace" if plan.searches else "with a new limit, such as --set evaluate.limit=1"
        return f"clean removed its weights from {workspace.root}. To make them again, run the experiment {how}."
    return None

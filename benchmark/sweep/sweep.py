"""An experiment in a workspace: its runs, and how far they have come. Reading it changes nothing."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

from benchmark.atomic import read_json
from benchmark.errors import InputError
from benchmark.experiment.arms import Arm
from benchmark.experiment.loading import Experiment, Options, Source, load_experiment, spelt_flags
from benchmark.integrity.manifest import BackedUpFile
from benchmark.launchers.launcher import Launch
from benchmark.launchers.slurm.submission import asks_for_gpus
from benchmark.machine import Machine
from benchmark.planning.planner import Planner
from benchmark.planning.runs import Run
from benchmark.steps.file_hashes import FileHashes
from benchmark.steps.sampling import ScoredExamples
from benchmark.steps.step import Found, Spec, Step, checks_of, lineage, series
from benchmark.sweep.costs import Costs
from benchmark.sweep.outcome import Outcome, outcome, worst
from benchmark.sweep.results import Results
from benchmark.sweep.search import Search, Searcher
from benchmark.tasks.task import Task
from benchmark.workspace import CHECKPOINT, CLEANED, PREDICTIONS, RECIPE, Workspace


@dataclass(frozen=True)
class ArmPlan:
    arm: Arm
    """With what tuning has chosen."""
    searches: list[Search]
    runs: list[Run]
    """While tuning is not done, these have the settings as written, and must not be run."""
    tuning: Outcome
    """Or the failure of a check of its data."""
    checks: list[Step]
    """Of its data. Until all are done, its steps are those of data that needs no change, and must not be run."""

    @property
    def is_final(self) -> bool:
        return self.tuning.status == "ok"

    def trial_goals(self) -> list[Step]:
        trials = (trial for search in self.searches for trial in search.trials)
        return [step for trial in trials for run in trial.runs for step in run.scores.values()]

    def goals(self) -> list[Step]:
        """All that is known to be needed."""
        scores = [step for run in self.runs for step in run.scores.values()]
        if self.is_final:
            return self.checks + self.trial_goals() + scores
        return self.checks + [step for step in lineage(scores) if step.phase == "prepare"] + self.trial_goals()


class Sweep:
    def __init__(self, experiment: Experiment, workspace: Workspace, launch: Launch) -> None:
        self.experiment, self.workspace, self.launch = experiment, workspace, launch
        self._hashes = FileHashes(workspace)
        self._precisions, self._key = _precisions_file(workspace), f"{experiment.name}/{experiment.scale}"
        # Remembered, so that a table never mixes precisions, and a login node finds what GPU nodes computed.
        self._precision = (self._precisions.read() or {}).get(self._key) or self._best_precision()
        self.command: list[str] = []
        """The words of the `run` that it stands for, if it was opened as one."""
        self.plan_again()

    def plan_again(self) -> None:
        """With what the checks of the data have found so far, and the rounds of seeds that the results call for."""
        self._renew_planner()
        self.look, self._later_seeds = 0, dict[str, Sequence[int]]()
        state_of = cache(self._state_of)  # thousands of arms can share a check
        self.plans = {arm.name: self._plan(arm, state_of, propose=False) for arm in self.experiment.arms}
        self.check_data()
        while self.add_round():
            pass

    def add_round(self) -> list[Run]:
        """Gives the new runs. A round is decided only when all of the last has ended, so their order cannot matter."""
        experiment, looks = self.experiment, self.experiment.looks
        if not looks or self.look + 1 == len(looks.counts):
            return []
        seeds = looks.seeds[looks.counts[self.look] : looks.counts[self.look + 1]]
        added = {}
        for plan in self.growing_plans() if experiment.only_scores else self._open_plans():
            runs = self.planner.runs(plan.arm, seeds, plan.arm.tasks)
            # The test split steers nothing: it takes the seeds that validation has had trained.
            if not (experiment.only_scores and any(map(self._untrained, runs))):
                added[plan.arm.name] = runs
        for name, runs in added.items():
            self._later_seeds[name] = [*self._later_seeds.get(name, ()), *seeds]
            self.plans[name] = replace(self.plans[name], runs=self.plans[name].runs + runs)
        self.look += bool(added)
        return [run for runs in added.values() for run in runs]

    def restart_rounds(self) -> None:
        """For the driver, since a failed, damaged or stale run that it makes again can change what follows."""
        self.look, self._later_seeds, first = 0, {}, len(self.experiment.seeds)
        self.plans = {name: replace(plan, runs=plan.runs[:first]) for name, plan in self.plans.items()}

    def growing_plans(self) -> list[ArmPlan]:
        """Those that have had every round so far. An arm that has missed one gets no other."""
        seeds = self.experiment.looks.counts[self.look] if self.experiment.looks else 0
        return [plan for plan in self.plans.values() if len(plan.runs) == seeds and plan.tuning.status != "failed"]

    def _open_plans(self) -> list[ArmPlan]:
        experiment, results = self.experiment, self.results()
        if results.is_partial:
            return []
        # Only now, since SciPy would slow every plan.
        from benchmark.stats.effects import open_arms

        baseline = experiment.deciding_baseline
        names = open_arms(results.scores(), baseline, experiment.margins, experiment.axes, experiment.looks)
        return [plan for plan in self.growing_plans() if plan.arm.name in names]

    def results(self) -> Results:
        return Results({run: self.outcomes(run) for run in self.runs()}, self.workspace)

    def due_checks(self, plans: Iterable[ArmPlan] | None = None) -> list[Step]:
        """Those that the plans have not seen done, and that no other such check could still change."""
        checks = (check for plan in (self.plans.values() if plans is None else plans) for check in plan.checks)
        missing = {check.id: check for check in checks if not self._findings(check)}
        return [check for check in missing.values() if all(map(self._findings, checks_of([check])))]

    @cached_property
    def machine(self) -> Machine:
        return Machine.detect(self.experiment.runs_script)

    def advance(self, arm: Arm) -> ArmPlan:
        """Let the arm's tuning go on from the trials that have finished. Only the driver may."""
        if self.experiment.tuning:
            if any(not found and self.workspace.is_done(check) for check, found in self._found.items()):
                self._renew_planner()
            self.plans[arm.name] = self._plan(arm, self._state_of, propose=True)
        return self.plans[arm.name]

    def save_hashes(self) -> None:
        self._hashes.save()
        self.planner.scripts.save(self.workspace)

    def reconsider_precision(self) -> None:
        """A remembered precision in which nothing was computed, as after a job on a bad card, does not bind."""
        if self._precision != (best := self._best_precision()) and not self._has_work_in(self._precision):
            self._precision = best
            self.plan_again()

    def fix_precision(self) -> None:
        self._precisions.restore(self.workspace.root, self.workspace.warn)
        if (known := self._precisions.read() or {}).get(self._key) != self._precision:
            self._precisions.write(known | {self._key: self._precision})

    def steps(self) -> list[Step]:
        return list(lineage(goal for plan in self.plans.values() for goal in plan.goals()))

    def step_rows(self) -> list[dict[str, Any]]:
        is_done = self.workspace.is_done
        return [
            {"id": step.id, "kind": step.phase, "done": is_done(step.id), "label": step.label} for step in self.steps()
        ]

    def steps_to_place(self) -> list[Step]:
        """One unfinished step of each recipe that needs a model, so that impossible sizes are found at the start."""
        steps = lineage(step for run in self.runs() for step in run.scores.values())
        to_do = {step.recipe: step for step in steps if step.recipe.needs and not self.workspace.is_done(step.id)}
        return list(to_do.values())

    def check_data(self) -> None:
        """Refuses settings that the data is too small or too long for, as far as its size is known."""
        if self.experiment.runs_script:
            return
        Costs(self.workspace).check_repeats(self.first_runs())
        for run in self.first_runs():
            check_room(run, self.workspace)

    def require_trained(self) -> None:
        """Test data must not steer a study, so it scores only models that exist."""
        lacking = [
            f"{name}: tuning" for name, plan in self.plans.items() if plan.tuning.status in ("pending", "failed")
        ]
        lacking = lacking or [label for run in self.runs() for label in self._untrained(run)]
        if lacking:
            was_cleaned = any(self.workspace.root.glob(f"steps/*/{CLEANED}"))
            more = f", and {len(set(lacking)) - 1:,} more" * (len(set(lacking)) > 1)
            raise InputError(
                f"--split test trains nothing, and {self.workspace.root} lacks trained models ({lacking[0]}{more}). "
                "Run without --split test first, or choose finished ones with --arms and --seeds."
                + " What clean removed is trained again by --set evaluate.split=test."
                * was_cleaned
            )

    def _untrained(self, run: Run) -> list[str]:
        """The labels of the models that scoring it would have to train."""
        lacking = []
        for task, found in self.outcomes(run).items():
            predictions = run.predictions(task)
            if found.status in ("pending", "failed") and not self.workspace.is_done(predictions.id):
                models = [model for model in series(predictions.inputs, "model") if model.phase == "train"]
                lacking += [model.label for model in models if not self.workspace.has_files(model.id)]
        return lacking

    def require_checked(self) -> None:
        """Until its data is checked, an arm has the steps of one that keeps all overlap and cuts, which may be done.

        Version 0.2.0 checked nothing, so what it stored opens as it is.
        """

        def is_stored(plan: ArmPlan) -> bool:
            return any(self.workspace.has_manifest(step.id) for run in plan.runs for step in run.scores.values())

        if not self.due_checks():
            return
        stored = [arm for arm in self.experiment.arms if is_stored(self.plans[arm.name])]
        if stored and len(stored) < len(self.plans):
            # As under --arms, nothing waits for the search of a corpus that only the other arms train on.
            Sweep(replace(self.experiment, arms=stored, looks=None), self.workspace, self.launch).require_checked()
            return
        for name in (arm.name for arm in stored):
            if self.due_checks([self.plans[name]]):
                raise InputError(
                    f'the data of "{name}" is not yet checked for rows that leak or lengths that cut it, so its stored '
                    "results may be those of other settings. Run the experiment, or give the --set that it ran with."
                )

    def require_undamaged(self) -> None:
        """A report that lacked a step's findings would replace one that has them."""
        for step in self.steps():
            if damage := self.workspace.damage(step.id, thorough=step.phase == "predict"):
                raise InputError(f"{damage}. Run the experiment, which computes it again and writes the report.")

    def outcomes(self, run: Run) -> dict[Task, Outcome]:
        plan = self.plans[run.arm.name]
        return {
            task: outcome(step, self.workspace) if plan.is_final else plan.tuning for task, step in run.scores.items()
        }

    def prediction_files(self, run: Run) -> dict[str, Path]:
        """Only those that are as they were written."""
        if run.arm.script:
            return {}
        steps = {task.name: run.predictions(task).id for task in run.scores if self.plans[run.arm.name].is_final}
        files = {task: self.workspace.step(each) / PREDICTIONS for task, each in steps.items()}
        return {task: path for task, path in files.items() if self.workspace.verify(steps[task]) and path.exists()}

    def runs(self) -> list[Run]:
        return [run for plan in self.plans.values() for run in plan.runs]

    def first_runs(self) -> list[Run]:
        """One seed of each arm."""
        return [plan.runs[0] for plan in self.plans.values()]

    def _renew_planner(self) -> None:
        self._found: dict[str, Any] = {}
        self.planner = Planner(self.experiment, self._hashes, self._precision, self._findings)

    def _findings(self, check: Step[Spec[Found]]) -> Found | None:
        """As the planner first saw them, though a worker may finish the check at any moment."""
        if check.id not in self._found:
            self._found[check.id] = check.result(self.workspace)
        return self._found[check.id]

    def _state_of(self, check: Step) -> Outcome:
        return Outcome("ok") if self.workspace.is_done(check.id) else outcome(check, self.workspace)

    def _plan(self, arm: Arm, state_of: Callable[[Step], Outcome], propose: bool) -> ArmPlan:
        searches: list[Search] = []
        if tuning := self.experiment.tuning:
            searcher = Searcher(tuning, self.planner, self.workspace)
            stages: list[list[Task | None]] = [[None] if tuning.arm_space(arm) else []]
            scored = self.planner.runs(arm, [0], arm.tasks)[0].scores if tuning.task_space(arm) else {}
            stages.append([task for task in scored if not task.corpus])
            for tasks in stages:
                found = [searcher.follow(arm, task, propose) for task in tasks]
                searches += found
                if any(search.outcome.status != "ok" for search in found):
                    break
                for search in found:
                    arm = arm.changed(tuning.layer(search.best.point), search.task)
        runs = self.planner.runs(arm, [*self.experiment.seeds, *self._later_seeds.get(arm.name, ())], arm.tasks)
        tried = [run for search in searches for trial in search.trials for run in trial.runs[:1]]
        tried += [search.untuned for search in searches]
        checks = checks_of(step for run in (*tried, runs[0]) for step in run.scores.values())
        failures = [found for found in map(state_of, checks) if found.status == "failed"]
        state = worst([Outcome("ok"), *failures, *(search.outcome for search in searches)])
        return ArmPlan(arm, searches, runs, state, checks)

    def _has_work_in(self, precision: str) -> bool:
        """Any experiment's counts, since a stored step does not say whose it is, and so does any in doubt."""
        recipes = (read_json(step / RECIPE) for step in self.workspace.root.glob("steps/*"))
        return any(self.workspace.root.glob(f"partial/*/{CHECKPOINT}")) or any(
            not isinstance(recipe, dict) or recipe.get("precision") == precision for recipe in recipes
        )

    def _best_precision(self) -> str:
        if self.launch.launcher == "slurm":
            has_bf16 = all(asks_for_gpus(arm.settings.slurm) for arm in self.experiment.all_arms)
        else:
            has_bf16 = self.machine.has_bf16
        return "bf16" if has_bf16 else "fp32"


def _precisions_file(workspace: Workspace) -> BackedUpFile:
    return BackedUpFile(
        workspace.root / "precisions.json",
        lambda content: isinstance(content, dict) and all(each in ("bf16", "fp32") for each in content.values()),
        "Delete what is damaged. Then `precision: auto` chooses anew, so run with the same hardware and launcher as "
        "before, or --set the precision that the report names.",
    )


def check_room(run: Run, workspace: Workspace) -> None:
    """As far as the data is prepared."""
    huggingface, model = run.arm.pretrained_model and run.arm.pretrained_model.huggingface, run.arm.settings.model
    if not (huggingface and huggingface.positions and model.family.generates):
        return
    framing = huggingface.framing
    for task in (task for task in run.scores if not task.corpus):
        step = run.predictions(task)
        spec = step.spec.resolved(step.inputs, workspace)
        sets = () if workspace.is_done(step.id) else series(step.inputs, "examples")
        for prepared in (each for each in sets if workspace.has_files(each.id)):
            scored = ScoredExamples(workspace.step(prepared.id), spec.evaluate.limit)
            lengths = scored.targets.lengths() - 1 + len(framing.start)
            if not model.has_two_stacks:
                frame = len(framing.before) + len(framing.after) - len(framing.start)
                lengths = lengths + scored.inputs.lengths().clip(max=int(spec.input_length)) - 1 + frame
            if lengths.max() > huggingface.positions:
                number = scored.texts[lengths.argmax()]["id"] + 1
                raise task.node.error(
                    f'scored example {number:,} needs {lengths.max():,} positions, and "{run.arm.name}" has '
                    f"{huggingface.positions:,}. Shorten its reference, or lower finetune.input_length."
                )


def design(sweep: Sweep, plan: ArmPlan) -> str:
    """A hash of the arm's settings and data, whatever its seeds."""
    return _fingerprint_at_seed_zero(sweep.planner, plan.arm) + "-untuned" * (not plan.is_final)


@lru_cache(maxsize=1024)
def _fingerprint_at_seed_zero(planner: Planner, arm: Arm) -> str:
    return planner.runs(arm, [0], arm.tasks)[0].fingerprint


def open_sweep(
    source: Source,
    *,
    workspace: str | os.PathLike[str] = "runs",
    launcher: str = "local",
    workers: int | None = None,
    devices: int | None = None,
    **options: Any,
) -> Sweep:
    launch = Launch(launcher, workers, devices)
    experiment = load_experiment(source, Options(**options))
    sweep = Sweep(experiment, Workspace.at(workspace), launch)
    if not isinstance(source, Mapping):
        placed = {"launcher": launcher if launcher != "local" else None, "workers": workers, "devices": devices}
        flags = options | placed | {"workspace": workspace if os.fspath(workspace) != "runs" else None}
        sweep.command = ["ablation-bench", "run", os.fspath(source), *_spelt(flags)]
    for warning in experiment.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    return sweep


def _spelt(flags: Mapping[str, Any]) -> Iterator[str]:
    """As `run` takes them, so that it can train what is missing."""
    for name, value in flags.items():
        if value is None or name == "baseline":
            continue
        if name == "split":
            name, value = "set", f"evaluate.split={value}"
        elif name in ("seeds", "arms") and not isinstance(value, int | str):
            value = "".join(f"{each}," for each in value)
        for text in spelt_flags(value) if name in ("set", "slurm", "margin") else [str(value)]:
            yield from (f"--{name.replace('_', '-')}", text)

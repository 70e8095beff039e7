"""What `plan` says."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmark.errors import InputError
from benchmark.experiment.arms import Arm
from benchmark.experiment.listing import main_differences, nested_settings
from benchmark.launchers.launcher import place
from benchmark.launchers.slurm.submission import request_for
from benchmark.planning.models import adapter_size, config_of, planned_rows
from benchmark.planning.runs import Run
from benchmark.report.wording import counted, in_prose, listing
from benchmark.settings.script import filled
from benchmark.stats.looks import Looks
from benchmark.steps.script.spec import ScriptSpec
from benchmark.steps.step import of_kind
from benchmark.summary.location import report_folder
from benchmark.sweep.costs import Cost, Costs
from benchmark.sweep.scripts import check_scripts
from benchmark.sweep.sweep import ArmPlan, Sweep

MOST_ARMS_LISTED = 100


def plan_data(sweep: Sweep, costs: bool) -> dict[str, Any]:
    costs &= not sweep.experiment.runs_script
    table, priced = sweep.experiment.paper, Costs(sweep.workspace)
    arms = {
        name: {"settings": nested_settings(plan.arm)}
        | ({"paper": {"table": table.number, "row": table.rows.get(name)}} if table else {})
        | (cost_data(priced, plan) if costs else {})
        for name, plan in sweep.plans.items()
    }
    data = {"arms": arms, "steps": sweep.step_rows()}
    if looks := sweep.experiment.looks:
        bounds = {
            name: {"runs": len(runs), "flops": priced.flops(runs)} for name, runs in _bounds(sweep, looks).items()
        }
        return data | {"rounds": {"looks": looks.counts, **bounds}}
    return data


def _bounds(sweep: Sweep, looks: Looks) -> dict[str, list[Run]]:
    """The runs that it will have at least and at most, given those that have ended."""
    later = looks.seeds[looks.counts[sweep.look] :]
    growing = sweep.growing_plans() if later and sweep.results().is_partial and not sweep.experiment.only_scores else []
    more = [run for plan in growing for run in sweep.planner.runs(plan.arm, later, plan.arm.tasks)]
    return {"least": sweep.runs(), "most": sweep.runs() + more}


def _round_lines(sweep: Sweep, looks: Looks) -> Iterator[str]:
    costs, counts = Costs(sweep.workspace), in_prose([*map(str, looks.counts)])
    yield f"\nSeeds come in rounds, with looks at {counts} seeds. Tuning aside, it costs"
    for name, runs in _bounds(sweep, looks).items():
        flops = "" if sweep.experiment.runs_script else f", {_flops(costs.flops(runs))}"
        yield f"  at {name} {counted(len(runs), 'run')}{flops}"


def plan_lines(sweep: Sweep, reports: Path, costs: bool) -> Iterator[str]:
    experiment = sweep.experiment
    arms, baseline = [plan.arm for plan in sweep.plans.values()], sweep.plans[experiment.baseline].arm
    yield experiment.title + (f" (Table {experiment.paper.number} of the T5 paper)" if experiment.paper else "")
    size, tasks = (
        f"{counted(len(arms), 'arm')} x {counted(len(experiment.seeds), 'seed')}",
        [task.name for task in baseline.tasks],
    )
    if script := baseline.script:
        yield f"{size}, compared by {in_prose(tasks)}. In {script.folder}, the baseline runs"
        yield f"  {shlex.join(filled(script.command, script.params))}\n"
    else:
        yield f"Scale {experiment.scale}: {size}, scored on the {experiment.split} split of {', '.join(tasks)}.\n"
    width = max(len(arm.name) for arm in arms[:MOST_ARMS_LISTED])
    for arm in arms[:MOST_ARMS_LISTED]:
        own = sweep.plans.get(experiment.axes.baseline_of(arm.name, baseline.name))
        is_baseline = own is not None and own.arm is arm
        changed = main_differences(arm, own.arm if own and not is_baseline else baseline)
        what = changed or "the same settings as the baseline"
        what = "the baseline" + f" of its level, with {changed}" * bool(changed) if is_baseline else what
        row = experiment.paper and experiment.paper.rows.get(arm.name)
        yield f"{'*' if is_baseline else ' '} {arm.name:<{width}}  {what}" + f' (the paper\'s "{row}")' * bool(row)
    if len(arms) > MOST_ARMS_LISTED:
        yield f"  and {len(arms) - MOST_ARMS_LISTED:,} more, which --json lists"
    yield from dict.fromkeys(line for arm in arms if not script for line in _pretrained_lines(arm))
    if costs and not script:
        yield from cost_lines(sweep, list(sweep.plans.values())[:MOST_ARMS_LISTED])
    counts = Counter((row["kind"], row["done"]) for row in sweep.step_rows())
    yield f"\n{'Steps':<10}{'done':>8}{'to do':>8}"
    for kind in ["train"] if script else ["prepare", "train", "predict", "score"]:
        yield f"{kind:<10}{counts[kind, True]:>8,}{counts[kind, False]:>8,}"
    again, files = sweep.planner.scripts.changed_files(
        of_kind(sweep.steps() if script else (), ScriptSpec), sweep.workspace
    )
    if files:
        yield f"{counted(again, 'finished run')} will run again, because of a change in {listing(files)}."
    if sweep.due_checks():
        yield "run first checks the data. Where rows leak or lengths would cut it, other steps take the place of these."
    if experiment.tuning and not all(plan.is_final for plan in sweep.plans.values()):
        trials = experiment.tuning.trials
        yield f"Each search has up to {trials} trials. Later trials and the table's runs follow from these."
    if experiment.looks:
        yield from _round_lines(sweep, experiment.looks)
    yield f"\n{_whereabouts(sweep)}"
    yield f"Workspace: {sweep.workspace.root}"
    yield f"Report: {report_folder(sweep, reports)}"


def _pretrained_lines(arm: Arm) -> Iterator[str]:
    if not (pretrained := arm.pretrained_model):
        return
    model, described = arm.settings.model, nested_settings(arm)
    layers = " + ".join(str(depth) for depth in (model.encoder_depth, model.decoder_depth) if depth)
    kind = " ".join(filter(None, [described["model"].get("type"), model.architecture]))
    yield (
        f"\n{model.pretrained}: {kind}, {layers} layers of width {model.d_model:,}, "
        f"{config_of(arm).parameter_count(planned_rows(arm)):,} parameters. It brings its own tokenizer, "
        f"for {described['tokenizer']['vocab_size']:,} ids{', and its chat template' * pretrained.is_chat}."
    )


def _whereabouts(sweep: Sweep) -> str:
    precision = ", ".join(sorted({sweep.planner.precision(arm.settings) for arm in sweep.experiment.arms}))
    if sweep.experiment.runs_script:
        return _whereabouts_of_script(sweep)
    if sweep.launch.launcher == "slurm":
        requests = sorted(
            {str(request_for(step, sweep.launch.devices, sweep.workspace)) for step in sweep.steps_to_place()}
        )
        sizes = f" of {' or '.join(requests)}" * bool(requests)
        return f"Training and prediction run as Slurm jobs{sizes}, in {precision}. The other steps run here."
    machine = sweep.machine
    try:
        stages = defaultdict(set)
        for step in sweep.steps_to_place():
            if step.phase == "train":
                placement = place(step, machine, sweep.launch, sweep.workspace)
                stages[step.recipe.label.rpartition(": ")[2]].add(str(placement))
    except InputError as error:  # planning for a larger machine is fine
        return f"This machine cannot run it. {error}"
    lines = [f"  {stage}: {'; or '.join(sorted(shapes))}" for stage, shapes in stages.items()][:MOST_ARMS_LISTED]
    gpus = f"{len(machine.gpus) or 'no'} GPU{'s' * (len(machine.gpus) > 1)}"
    gpus += f" with {machine.gpu_memory / 2**30:,.1f} GB free" * bool(machine.gpus)
    workers = f", {sweep.launch.workers} at a time" * bool(sweep.launch.workers)
    return "\n".join([f"Runs here, on {machine.cores} cores and {gpus}, in {precision}{workers}.", *lines])


def _whereabouts_of_script(sweep: Sweep) -> str:
    steps, launch, machine = sweep.steps_to_place(), sweep.launch, sweep.machine
    try:
        check_scripts(sweep)
        if launch.launcher == "slurm":
            shapes = {str(request_for(step, launch.devices, sweep.workspace)) for step in steps}
        else:
            shapes = {place(step, machine, launch, sweep.workspace).where for step in steps}
    except InputError as error:
        return f"This machine cannot run it. {error}"
    here = f"here, on {machine.cores} cores and {counted(len(machine.gpus), 'GPU')}"
    each = f", each on {' or '.join(sorted(shapes))}" * bool(shapes)
    return f"Runs {'as Slurm jobs' if launch.launcher == 'slurm' else here}{each}."


# Round figures for a sense of proportion, not measurements of the user's machine.
_ASSUMED_FLOPS_A_SECOND = {"one CPU core at 30 GFLOP/s": 30e9, "one GPU at 100 TFLOP/s": 100e12}
_UNITS = (("years", 365 * 86_400), ("days", 86_400), ("hours", 3600), ("minutes", 60))


def cost_data(costs: Costs, plan: ArmPlan) -> dict[str, Any]:
    """For one seed."""
    stages = {name: vars(cost) for name, cost in costs.by_stage(plan.runs[0]).items()}
    return {"parameters": parameters(plan.arm), "flops": costs.flops(plan.runs[:1]), "stages": stages}


def cost_lines(sweep: Sweep, listed: list[ArmPlan]) -> Iterator[str]:
    costs, has_estimates = Costs(sweep.workspace), False
    yield "\nTraining for one seed, as steps x batch_size x input_length:"
    for plan in listed:
        yield f"  {plan.arm.name}: {parameters(plan.arm):,} parameters, {_flops(costs.flops(plan.runs[:1]))}"
        stages = costs.by_stage(plan.runs[0])
        width = max(map(len, stages), default=0)
        yield from (f"    {name:<{width}}  {_stage(cost)}" for name, cost in stages.items())
        has_estimates |= any(cost.is_estimate for cost in stages.values())
    if has_estimates:
        yield "~ counts a task's examples at full length. After run --until prepare, their own lengths count."
    if left := costs.flops(sweep.runs(), to_do=True):
        times = " or ".join(f"{_time(left / rate)} on {device}" for device, rate in _ASSUMED_FLOPS_A_SECOND.items())
        seeds = "the seeds of this round" if sweep.experiment.looks else "all seeds"
        # Full length can be twenty times the true one.
        if costs.estimated_flops(sweep.runs()) > left / 2:
            yield f"Left to train, over {seeds}: ~{_flops(left)}. The time is unknown until the data is prepared."
            return
        yield f"Left to train, over {seeds}: {_flops(left)}. That would take {times}."
        yield "Early stopping can shorten it. Tuning, choosing checkpoints and scoring come on top."


def parameters(arm: Arm) -> int:
    return config_of(arm).parameter_count(planned_rows(arm), adapter_size(arm.settings))


def _stage(cost: Cost) -> str:
    steps = "?" if cost.steps is None else f"{cost.steps:,}"
    return f"{steps} x {cost.batch_size:,} x {cost.input_length:,}  {'~' * cost.is_estimate}{_flops(cost.flops)}"


def _flops(flops: float | None) -> str:
    return "FLOPs unknown until the data is prepared" if flops is None else f"{flops:.2e} FLOPs"


def _time(seconds: float) -> str:
    for unit, length in _UNITS:
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return "under 2 minutes"

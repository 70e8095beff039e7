"""What `plan --costs` adds."""

from collections.abc import Iterator
from typing import Any

from benchmark.experiment.arms import Arm
from benchmark.experiment.sizes import adapter_size, config_of, planned_rows
from benchmark.sweep.costs import Cost, Costs
from benchmark.sweep.sweep import ArmPlan, Sweep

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
        yield f"Left to train, over all seeds: {_flops(left)}. That would take {times}."
        yield "Early stopping can shorten it. Tuning, choosing checkpoints and scoring come on top."


def parameters(arm: Arm) -> int:
    return config_of(arm).parameter_count(planned_rows(arm), adapter_size(arm.settings))


def _stage(cost: Cost) -> str:
    steps = "?" if cost.steps is None else f"{cost.steps:,}"
    return f"{steps} x {cost.batch_size:,} x {cost.input_length:,}  {'~' * cost.is_estimate}{_flops(cost.flops)}"


def _flops(flops: float | None) -> str:
    return "FLOPs unknown until the data is prepared, or for a plugin" if flops is None else f"{flops:.2e} FLOPs"


def _time(seconds: float) -> str:
    for unit, length in _UNITS:
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return "under 2 minutes"

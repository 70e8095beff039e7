import json
from collections.abc import Iterator
from typing import Annotated, Any

from typer import Option

from benchmark.cli import flags
from benchmark.errors import InputError

_LONGEST_TEXT = 600


def preview(
    experiment: flags.Experiment,
    samples: Annotated[int, Option(min=0, max=100, help="Pairs to show from each source.")] = 2,
    scale: flags.Scale = None,
    arms: flags.Arms = None,
    settings: flags.Set = None,
    data_dir: flags.DataDir = None,
    workspace: flags.Workspace = flags.RUNS,
    as_json: flags.Json = False,
) -> None:
    """Tokenize the data, and show what each arm will see: pairs, lengths, truncation and unknown tokens."""
    from rich.console import Console

    from benchmark.inference.preview import preview_of
    from benchmark.planning.warnings import print_warnings
    from benchmark.runner.driver import drive
    from benchmark.sweep.sweep import open_sweep

    sweep = open_sweep(experiment, scale=scale, arms=arms, set=settings or (), data_dir=data_dir, workspace=workspace)
    sweep.experiment.require_model("preview")
    print_warnings(sweep.runs())
    if not drive([sweep], flags.REPORTS, True, Console(stderr=True), Console(stderr=True)):
        raise InputError("the data could not be prepared, for the reason above.")
    if not all(sweep.workspace.has_files(step.id) for step in sweep.steps() if step.phase == "prepare"):
        raise InputError("clean has removed prepared data from this workspace. Name another --workspace.")
    by_arm = {name: preview_of(sweep, plan.runs[0], samples) for name, plan in sweep.plans.items()}
    print(json.dumps({"arms": by_arm}) if as_json else "\n".join(_lines(by_arm)))


def _lines(by_arm: dict[str, list[dict[str, Any]]]) -> Iterator[str]:
    shown: dict[str, str] = {}
    for arm, parts in by_arm.items():
        yield f"\n{arm}"
        for part in parts:
            share = f", {part['share']:.1%} of the mixture" if part.get("share", 1) < 1 else ""
            title = f"  {part['stage']} on {part['data']}"
            if (first := shown.setdefault(json.dumps(part), arm)) != arm:
                yield f"{title}: as in {first}"
                continue
            yield f"{title}: {part['examples']:,} examples{share}"
            for name in ("inputs", "targets"):
                if side := part[name]:
                    yield (
                        f"    {name + ':':<9}{side['mean_length']:.1f} tokens on average, at most {side['longest']:,}; "
                        f"{_percent(side['truncated'])} truncated; {_percent(side['unknown'])} of tokens unknown"
                    )
            if "shortened" in part:
                yield f"    {_percent(part['shortened'])} of the conversations lose their oldest turns"
            for sample in part["samples"]:
                yield from (f"      {name + ':':<8}{_shortened(text)}" for name, text in sample.items())


def _percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def _shortened(text: str) -> str:
    """Both ends, since truncation shows at the last. The quotes show spaces and control characters."""
    half = _LONGEST_TEXT // 2
    return repr(text) if len(text) <= _LONGEST_TEXT else f"{text[:half]!r} ... {text[-half:]!r}"

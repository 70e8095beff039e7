from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from benchmark.cli import flags
from benchmark.errors import InputError


def report(
    sources: Annotated[list[str], Argument(help="An experiment, or CSV files of results.", metavar="SOURCE...")],
    baseline: Annotated[str | None, Option(help="The arm to compare with.")] = None,
    scale: flags.Scale = None,
    seeds: flags.Seeds = None,
    arms: flags.Arms = None,
    settings: flags.Set = None,
    split: flags.Split = None,
    data_dir: flags.DataDir = None,
    workspace: flags.Workspace = flags.RUNS,
    reports: flags.Reports = flags.REPORTS,
) -> None:
    """Rebuild a report, from the workspace or from CSV files with arm, seed, task, metric and value."""
    from rich.console import Console

    from benchmark.data.records import file_format
    from benchmark.sweep.opening import open_sweep, reports_folder
    from benchmark.sweep.reporting import publish_files, publish_report
    from benchmark.sweep.summary import result_rows

    folder = reports_folder(reports)
    are_tables = [file_format(Path(source)) in ("csv", "tsv") for source in sources]
    if all(are_tables):
        if scale or seeds or arms or settings or split:
            raise InputError("--scale, --seeds, --arms, --set and --split are for an experiment. Remove them.")
        publish_files([Path(source) for source in sources], baseline, folder, Console())
        return
    if any(are_tables):
        raise InputError("report takes experiments or CSV files, not both at once. Run it for each kind.")
    for source in sources:
        sweep = open_sweep(
            source,
            scale=scale,
            seeds=seeds,
            arms=arms,
            set=settings or (),
            split=split,
            data_dir=data_dir,
            workspace=workspace,
            baseline=baseline,
        )
        if all(row[-1] == "pending" for row in result_rows(sweep)):
            raise InputError(
                f"{sweep.workspace.root} holds no results of {sweep.experiment.label} with these settings. "
                "Run it first, or give the --scale, --set and --workspace that it ran with."
            )
        publish_report(sweep, folder, Console())

import sys
from typing import Annotated

from typer import Argument, Context, Exit, Option

from benchmark.cli import flags
from benchmark.errors import InputError, Stopped


def run(
    context: Context,
    experiments: Annotated[list[str], Argument(help=flags.EXPERIMENT_HELP, metavar="EXPERIMENT...")],
    scale: flags.Scale = None,
    seeds: flags.Seeds = None,
    max_seeds: flags.MaxSeeds = None,
    margin: flags.Margin = None,
    arms: flags.Arms = None,
    settings: flags.Set = None,
    split: flags.Split = None,
    data_dir: flags.DataDir = None,
    workspace: flags.Workspace = flags.RUNS,
    reports: flags.Reports = flags.REPORTS,
    workers: flags.Workers = None,
    devices: flags.Devices = None,
    launcher: flags.Launcher = "local",
    slurm: flags.Slurm = None,
    until: Annotated[str | None, Option(help="`prepare` only reads and tokenizes the data.")] = None,
) -> None:
    """Run what is missing, then write the report. Running it again resumes."""
    from benchmark.planning.warnings import print_warnings
    from benchmark.runner.driver import run_sweeps
    from benchmark.summary.data_notes import overlap_notes
    from benchmark.sweep.sweep import open_sweep

    if slurm and launcher == "local":
        raise InputError("--slurm is given, but this would train here. Add --launcher slurm, or remove --slurm.")
    try:
        sweeps = [open_sweep(experiment, **flags.selection(context)) for experiment in dict.fromkeys(experiments)]
        for sweep in sweeps:
            print_warnings(sweep.runs())
        all_well = run_sweeps(sweeps, reports, until)
    except KeyboardInterrupt as stop:
        print("Stopped. Run the same command to resume.", file=sys.stderr)
        raise Exit(stop.exit_code if isinstance(stop, Stopped) else 130) from None
    if until and all_well:
        for sweep in (sweep for sweep in sweeps if not sweep.experiment.runs_script):
            for note in overlap_notes(sweep, sweep.first_runs()):
                print(note)
        print(f"The data is prepared in {workspace}.")
    raise Exit(0 if all_well else 1)

from typing import Annotated

from typer import Exit, Option

from benchmark.cli import flags


def ui(
    workspace: flags.Workspace = flags.RUNS,
    port: Annotated[int, Option(help="The port on 127.0.0.1.")] = 5000,
) -> None:
    """Open the MLflow UI on the workspace."""
    from benchmark.tracking.ui import serve
    from benchmark.workspace import Workspace

    raise Exit(serve(Workspace.at(workspace).root, port))

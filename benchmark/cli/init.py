import csv
import json
import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from benchmark.errors import InputError, is_disk_full

SCHEMA = "experiment.schema.json"


def init(
    source: Annotated[
        str | None, Argument(help="A data file, your Python script, a shipped experiment to copy, or a file to extend.")
    ] = None,
    to: Annotated[Path | None, Option(metavar="FILE", help="The file to write. Unset: named after SOURCE.")] = None,
    inputs: Annotated[
        list[str] | None, Option("--input", metavar="COLUMN", help="The input's column, or a template. Repeatable.")
    ] = None,
    target: Annotated[str | None, Option(metavar="COLUMN", help="The target's column, or a template.")] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="Compare zero-shot, LoRA and full fine-tuning of this released model.")
    ] = None,
    validation: Annotated[str | None, Option(metavar="FILE", help="The data to score on.")] = None,
    columns: Annotated[str | None, Option(metavar="A,B", help="The columns of a table that has no header.")] = None,
    labels: Annotated[
        str | None, Option(metavar="A,B", help="The classes or types of entity, in the order of their numbers.")
    ] = None,
    metrics: Annotated[list[str] | None, Option("--metric", metavar="METRIC", help="A metric. Repeatable.")] = None,
    choices: Annotated[
        list[str] | None, Option("--choice", metavar="COLUMN", help="An option's column, or their list's. Repeatable.")
    ] = None,
    target_is: Annotated[
        str | None, Option(metavar="KIND", help="How the target names a choice: index, number, letter or text.")
    ] = None,
    messages: Annotated[str | None, Option(metavar="COLUMN", help="The column of conversations.")] = None,
    text: Annotated[str | None, Option(metavar="COLUMN", help="A column to pre-train on, in place of a task.")] = None,
    encoding: Annotated[str, Option(metavar="NAME", help="The data's encoding.")] = "utf-8",
) -> None:
    """Write an experiment file to start from. It never overwrites one."""
    from benchmark.data.readers.files import expanded
    from benchmark.experiment import shipped
    from benchmark.init import drafts
    from benchmark.init.data import from_data
    from benchmark.init.guess import DataFlags
    from benchmark.init.script import from_script

    flags = DataFlags(
        inputs=tuple(inputs or ()),
        target=target,
        choices=tuple(choices or ()),
        target_is=target_is,
        messages=messages,
        text=text,
        columns=_listed("--columns", columns),
        labels=_listed("--labels", labels),
        metrics=tuple(metrics or ()),
        validation=validation,
        encoding=encoding,
    )
    path = expanded(to or f"{drafts.stem(source) if source else 'experiment'}.yaml")
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and init never overwrites. Name a new file with --to.")
    folder = Path(os.path.realpath(path.parent))
    is_shipped = source in shipped.experiments() and not Path(str(source)).is_file()
    if source and not is_shipped and not source.lower().endswith((".yaml", ".yml", ".py")):
        draft = from_data(source, folder, flags, model)
    elif flags != DataFlags() or (model and source):
        raise InputError("Apart from --to, the flags of init are for data. Name a data file as SOURCE.")
    elif source and source.lower().endswith(".py"):
        draft = from_script(source, folder)
    elif source:
        draft = drafts.from_shipped(source) if is_shipped else drafts.from_experiment(source, folder)
    else:
        draft = drafts.from_nothing(model, folder)

    try:
        folder.mkdir(parents=True, exist_ok=True)
        _create(path, f"# yaml-language-server: $schema={SCHEMA}\n{draft.text}")
        with suppress(FileExistsError):
            _create(folder / SCHEMA, _schema_text())
    except OSError as error:
        if is_disk_full(error):
            raise
        raise InputError(f"{path} cannot be written: {error.strerror}. Name another file with --to.") from None
    for warning in draft.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    typed = shlex.quote("./" * str(path).startswith("-") + str(path))
    command = f"Next: ablation-bench run {typed}" if draft.is_ready else f"Check it with: ablation-bench plan {typed}"
    print(*draft.notes, f"Wrote {path}. {command}", sep="\n")


def schema() -> None:
    """Print the JSON Schema of experiment files, for an editor."""
    print(_schema_text(), end="")


def _listed(flag: str, text: str | None) -> tuple[str, ...]:
    """As a row of CSV, so that a name in double quotes may hold a comma."""
    names = tuple(name.strip() for row in csv.reader((text or "").splitlines(), skipinitialspace=True) for name in row)
    if text is not None and not (names and all(names) and len(set(names)) == len(names)):
        raise InputError(f"{flag}: give different names with commas between them, as in {flag} first,second.")
    return names


def _schema_text() -> str:
    from benchmark.experiment.json_schema import json_schema

    return json.dumps(json_schema(), separators=(",", ":")) + "\n"


def _create(path: Path, text: str) -> None:
    with path.open("x", encoding="utf-8") as file:
        file.write(text)

"""`init` in this process, and the examples that the file which it wrote gives to a run."""

import csv
import json
import shlex
from pathlib import Path

from typer.testing import CliRunner

from benchmark.cli import app
from benchmark.data.readers.files import records
from benchmark.sweep.sweep import open_sweep


def command(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def save(name, rows, above="", encoding="utf-8", **dialect):
    """As JSON Lines, or as a table whose header is the first row's keys."""
    with Path(name).open("w", encoding=encoding, newline="") as file:
        file.write(above)
        if name.endswith(".jsonl"):
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            csv.writer(file, **dialect).writerows([rows[0], *(row.values() for row in rows)])
    return name


def written_task(source, flags=""):
    command("init", source, "--to", "e.yaml", *shlex.split(flags))
    (sweep := open_sweep("e.yaml")).step_rows()
    (task,) = sweep.experiment.arms[0].tasks
    return task


def examples_of(task):
    template = task.template
    rows = records(task.splits["train"], template.columns, task.encoding, template.nested)
    return list(template.examples(rows, training=False))

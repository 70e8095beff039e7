"""The verbs that take one trained model."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from benchmark.atomic import UNFINISHED
from benchmark.cli import flags
from benchmark.errors import InputError, StepError, writing_for
from benchmark.workspace import Workspace

if TYPE_CHECKING:
    from benchmark.inference.trained_model import TrainedModel

# They would break an output's line, or drive the terminal.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def generate(
    context: Context,
    experiment: flags.Experiment,
    texts: Annotated[
        list[str] | None,
        Argument(help="Inputs; the task's prefix is added. Unset: the lines of standard input.", metavar="[TEXT]..."),
    ] = None,
    arm: flags.Arm = None,
    seed: flags.Seed = None,
    task: flags.Task = None,
    explain: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a page of attention maps.")] = None,
    scale: flags.Scale = None,
    seeds: flags.Seeds = None,
    settings: flags.Set = None,
    data_dir: flags.DataDir = None,
    workspace: flags.Workspace = flags.RUNS,
    as_json: flags.Json = False,
) -> None:
    """Try a trained model: print its output for each text."""
    page = _writable_page(explain) if explain else None
    model = _model(context, experiment, arm, seed, task)
    groups = _groups(texts)

    from benchmark.inference.generation import Generated, Generation
    from benchmark.report.explanation import MOST_TEXTS, ExplainedModel, write_explanation

    answers: list[Generated] = []
    try:
        generation = Generation(model.job, model.set)
        for group in groups:
            for answer in generation.answer([model.input_for(text) for text in group]):
                answers.append(answer)
                if answer.lost_turns:
                    _warn(f"conversation {len(answers)} was cut: the model does not read its oldest turns.")
                if answer.lost_tokens:
                    read, total = len(answer.read), len(answer.read) + answer.lost_tokens
                    _warn(f"text {len(answers)} was cut: the model reads the first {read} of its {total} tokens.")
                if not as_json:
                    print(_CONTROL.sub(" ", answer.prediction), flush=True)
        if as_json:
            outputs = [{"input": a.input, "prediction": a.prediction, "cut": a.is_cut} for a in answers]
            print(json.dumps({"arm": model.arm, "seed": model.seed, "task": model.task.name, "outputs": outputs}))
        if page and answers:
            if len(answers) > MOST_TEXTS:
                _warn(f"--explain shows the first {MOST_TEXTS} of the {len(answers):,} texts.")
            about = ExplainedModel(
                model.experiment.title, model.arm, model.seed, model.task.name, generation.config, generation.members
            )
            with _writing(page):
                write_explanation(page, about, answers, generation.explain)
    except StepError as error:
        raise InputError(str(error)) from None


def _groups(texts: Sequence[str] | None) -> Iterable[list[str]]:
    """Texts to answer together: all at once, but at a terminal each line as it comes."""
    if not texts and sys.stdin and sys.stdin.isatty():
        return _typed_lines()
    given = map(os.fsencode, texts) if texts else map(_bare, sys.stdin.buffer if sys.stdin else ())
    if not (decoded := [_decoded(text, number) for number, text in enumerate(given, 1)]):
        raise InputError("there is no text. Give it after the experiment, or as lines on standard input.")
    return [decoded]


def _typed_lines() -> Iterator[list[str]]:
    print("Type one text on each line. Ctrl-D ends.", file=sys.stderr)
    for number, line in enumerate(sys.stdin.buffer, 1):
        yield [_decoded(_bare(line), number)]


def _bare(line: bytes) -> bytes:
    return line.rstrip(b"\r\n")


def _decoded(text: bytes, number: int) -> str:
    try:
        return text.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"text {number} is not UTF-8. Convert it, as with iconv -t utf-8.") from None


def _writable_page(given: Path) -> Path:
    """Checked before the model is loaded. The suffix keeps a slip from replacing an experiment, or eating a TEXT."""
    if given.suffix.lower() not in (".html", ".htm"):
        raise InputError(f'--explain: "{given}" does not end in .html. Name the page, as in --explain why.html.')
    path = Path(os.path.realpath(os.path.expanduser(given)))  # noqa: PTH111 (these never raise)
    with _writing(path):
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise InputError(f"--explain: {path} is not a file that can be written to. Name another.")
        NamedTemporaryFile(prefix=f"{path.name}.", suffix=UNFINISHED, dir=path.parent).close()
    return path


def _writing(path: Path) -> AbstractContextManager[None]:
    return writing_for("--explain", path, to_name="a file in a folder")


def _warn(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def export(
    context: Context,
    experiment: flags.Experiment,
    to: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")],
    arm: flags.Arm = None,
    seed: flags.Seed = None,
    task: flags.Task = None,
    scale: flags.Scale = None,
    seeds: flags.Seeds = None,
    settings: flags.Set = None,
    data_dir: flags.DataDir = None,
    workspace: flags.Workspace = flags.RUNS,
) -> None:
    """Write a trained model's weights, tokenizer and card, for transformers where it has an equivalent."""
    from benchmark.inference.export.folder import export_model, free_folder

    folder = free_folder(to)
    print(export_model(_model(context, experiment, arm, seed, task), folder))


def _model(context: Context, source: str, arm: str | None, seed: int | None, task: str | None) -> "TrainedModel":
    from benchmark.experiment.loading import Options, load_experiment
    from benchmark.inference.trained_model import find_model

    options = flags.selection(context)
    workspace, experiment = options.pop("workspace"), load_experiment(source, Options(**options))
    for warning in experiment.warnings:
        _warn(warning)
    return find_model(experiment, Workspace.at(workspace), arm, seed, task)

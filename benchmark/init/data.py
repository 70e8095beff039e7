"""A first experiment file for a user's data."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from benchmark.data.readers import conll
from benchmark.data.readers.files import Files, find_files, records
from benchmark.data.readers.records import Naming, file_format
from benchmark.errors import InputError
from benchmark.experiment import shipped
from benchmark.init import pretrained
from benchmark.init.drafts import ARMS, OWN_CORPUS, TOP, Draft, model_settings, quoted, quoted_path, stem
from benchmark.init.guess import DataFlags, Guess
from benchmark.init.header import require_no_header, require_running_text
from benchmark.init.names import parallel_files, plain
from benchmark.init.sample import Sample, read_sample
from benchmark.init.scoring import entity_types, guess_scoring, limited, read_targets
from benchmark.init.shapes import guess_shape
from benchmark.settings.document import from_python
from benchmark.tasks.reading import read_tasks
from benchmark.tasks.task import Task

_ORDER = (
    *("train", "validation", "encoding", "columns", "messages", "input", "choices", "target", "target_is"),
    *("rationale", "answer_after", "no_answer", "extractive", "labels", "entities", "group", "metrics"),
)
_UNQUOTED = ("metrics", "target_is")
_SHOWN = 400  # characters of an example
_TRAINED, _TRAINED_WITH_VALIDATION = 0.72, 0.9
"""The share of the rows that neither a split nor the choice of a checkpoint takes."""

Typed = str | dict[str, str]
"""A split as the user would type it: a path, or one for each column."""


def from_data(source: str, folder: Path, flags: DataFlags, model: str | None) -> Draft:
    """`folder` is where the file will be."""
    _refuse_clashes(flags)
    sample, train, flags = _open(source, flags)
    if flags.columns:
        rows = zip(*(column.cells for column in sample.columns), strict=True)
        require_no_header(sample.files.paths[0], list(map(list, rows)))
    guess, name = guess_shape(sample, flags), stem(source)
    if guess.shape == "corpus":
        if model:
            raise InputError(
                f"{source} is text to pre-train on, and --model compares ways to fine-tune on a task. Name its "
                "columns with --input and --target, or go without --model."
            )
        return _of_corpus(name, quoted_path(source, folder), guess, flags)
    if isinstance(train, dict):
        train = {column: path for column, path in train.items() if column not in guess.left_out}
    guess.keys = {"train": train, **({"columns": list(flags.columns)} if flags.columns else {}), **guess.keys}
    if flags.validation:
        guess.set("validation", _validation(flags.validation, train))
    if flags.encoding != "utf-8":
        guess.set("encoding", flags.encoding)
    examples, heading = _complete(guess, flags), "As the model will see them:"
    guess.warnings += _about_splits(guess)
    if model:
        found = pretrained.find_model(model)
        if pretrained.is_encoder(found):
            pretrained.require_head(bool(_task(guess).head), model)
        else:
            pretrained.instruct(guess, flags)
        if found.is_chat:
            heading = "Two examples, which the model reads through its chat template, as `preview` shows:"
        steps = pretrained.steps_for(examples * (_TRAINED_WITH_VALIDATION if flags.validation else _TRAINED))
        title, arms = f"Does fine-tuning {model} help with {name}?", pretrained.arms(found)
        settings = model_settings(model, found, folder, steps, "labels" in guess.keys)
    else:
        title, settings, arms = f"Does pre-training help with {name}?", OWN_CORPUS, ARMS
    shown, lines = list(_examples(guess)), _lines(guess, folder)
    text = (
        TOP.format(title=quoted(title))
        + f"settings:  # shared by all arms\n{settings}  tasks:\n    - name: {quoted(name)}\n"
        + "".join(f"      {line}\n" for line in lines.values())
        + arms
    )
    notes = [*_about_columns(guess), *(f"  {lines[key]}" for key in lines if key in guess.reasons)]
    notes.append("If a guess is wrong, edit the file.")
    if not model:
        notes.append(
            "Its arms train a tiny model from scratch. To compare zero-shot, LoRA and full fine-tuning of a released "
            "model, give init --model google/flan-t5-small."
        )
    return Draft(text, [*notes, "", heading, *shown, ""], guess.warnings, is_ready=True)


def _refuse_clashes(flags: DataFlags) -> None:
    of_pairs = flags.inputs or flags.target or flags.choices or flags.target_is
    if flags.text and (of_pairs or flags.messages or flags.labels or flags.metrics or flags.validation):
        raise InputError("--text names a column to pre-train on, and the other flags describe a task. Remove one.")
    if flags.messages and of_pairs:
        raise InputError("--messages takes the place of --input, --target and --choice. Remove one.")


def _open(source: str, flags: DataFlags) -> tuple[Sample, Typed, DataFlags]:
    paths = find_files(source, Path.cwd(), "init", shipped.experiments())
    files, first, encoding = Files(tuple(paths), naming=Naming(tuple(flags.columns))), paths[0], flags.encoding
    form = file_format(first)
    if flags.columns or form not in ("text", "tsv"):
        return read_sample(files, flags.named, encoding), source, flags
    if not flags.text and conll.is_conll(first, encoding):
        return read_sample(files, flags.named, encoding, conll.NAMES), source, flags
    if form == "tsv":
        return read_sample(files, flags.named, encoding), source, flags
    sides = {} if flags.text else parallel_files(first)
    if flags.target and flags.target not in sides and (other := Path(flags.target)).is_file():
        own, theirs = next(iter(sides), "source"), [side for side in sides if sides[side].samefile(other)]
        sides = {own: first, theirs[0]: other} if theirs else {"source": first, "target": other}
        flags = replace(flags, target=list(sides)[1])
    if sides and set(paths) <= set(sides.values()):
        if len(paths) == 1 and not flags.inputs and flags.target != (own := next(iter(sides))):
            flags = replace(flags, inputs=[own])
        if flags.inputs and flags.target:  # a third language need not line up
            sides = {side: path for side, path in sides.items() if side in flags.named} or sides
        parallel = Files(tuple(sides.values()), tuple(sides))
        return read_sample(parallel, flags.named, encoding), {side: str(path) for side, path in sides.items()}, flags
    if not flags.text:
        require_running_text(first, encoding)
    return read_sample(files, flags.named, encoding, ["text"]), source, flags


def _validation(typed: str, train: Typed) -> Typed:
    first, *_ = find_files(typed, Path.cwd(), "--validation")
    if isinstance(train, str):
        return typed
    if not (sides := parallel_files(first)).keys() >= train.keys():
        raise InputError(
            f"--validation: parallel text needs a file for each of {', '.join(train)}, named alike, as in "
            f"{' and '.join(f'dev.{side}' for side in train)}. Name one of them."
        )
    return {side: str(sides[side]) for side in train}


def _task(guess: Guess) -> Task:
    """As `run` will read it from the file."""
    (task,) = read_tasks(from_python([{"name": "data", **guess.keys}], "init"), None)
    return task


def _splits(task: Task, flags: DataFlags) -> list[Files]:
    return [task.splits["train"], *([task.splits["validation"]] if flags.validation else [])]


def _complete(guess: Guess, flags: DataFlags) -> float:
    """Adds what only the targets can tell. Gives the number of training examples, or infinity if it read only some."""
    if guess.shape == "entities":
        assert guess.target
        guess.keys["entities"] = ["any"]
        types = entity_types(guess.target, _splits(_task(guess), flags), flags)
        guess.set("entities", types, None if flags.labels else "the types of the tags")
    elif flags.labels:
        guess.set("labels", list(flags.labels))
    elif guess.target and len(guess.target.class_names) > 1 and guess.shape != "choices":
        guess.set("labels", list(guess.target.class_names), "the names that the file gives its classes")
    if flags.target_is:
        guess.set("target_is", flags.target_is)
    task = _task(guess)
    splits, template = _splits(task, flags), task.template
    if template.choices and not template.target_is:
        template = template.with_reading(row for files in splits for row in limited(files, template, flags.encoding))
        guess.set("target_is", template.target_is, "it fits the rows")
    targets = [read_targets(files, template, flags.encoding) for files in splits]
    guess_scoring(guess, targets, flags)
    if (task := _task(guess)).needs_numbers and not task.labels:
        for files in splits if flags.metrics else ():
            template.check_numeric_targets(limited(files, template, flags.encoding))
    guess.keys["metrics"] = list(task.metrics) if not task.own_metrics else guess.keys["metrics"]
    return targets[0].counts.total() if targets[0].is_whole else math.inf


def _about_splits(guess: Guess) -> Iterator[str]:
    for column in guess.sample.columns:
        if plain(column.name) == "split" and column.name in guess.left_out and len(column.classes) > 1:
            yield (
                f'the column "{column.name}" is not used, so rows of all its splits will be trained on. To keep them '
                "apart, save each as a file of its own, and give --validation."
            )


def _examples(guess: Guess) -> Iterator[str]:
    task = _task(guess)
    template = task.template
    rows = records(task.splits["train"], template.columns, task.encoding, template.nested)
    for example in islice(template.examples(rows, training=False), 2):
        yield f"  input:   {_shown(example.input)}"
        if example.choices:
            yield f"  choices: {_shown(' | '.join(example.choices))}"
        others = "".join(f" | {each}" for each in example.references[1:])
        yield f"  target:  {_shown(example.target + others)}"


def _shown(text: str) -> str:
    """On one line, and with nothing that a terminal would act on."""
    if len(text) > _SHOWN:
        text = f"{text[: _SHOWN // 2]} [...] {text[-_SHOWN // 2 :]}"
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def _about_columns(guess: Guess) -> list[str]:
    left_out = ", ".join(f"{name} ({reason})" for name, reason in guess.left_out.items())
    names = ", ".join(column.name for column in guess.sample.columns)
    return [_shown(f"Columns: {names}"), *([_shown(f"Left out: {left_out}")] if left_out else [])]


def _lines(guess: Guess, folder: Path) -> dict[str, str]:
    def written(key: str, value: Any) -> str:
        if isinstance(value, dict):
            return f"{{{', '.join(f'{quoted(name)}: {written(key, each)}' for name, each in value.items())}}}"
        if isinstance(value, list):
            return f"[{', '.join(written(key, each) for each in value)}]"
        if key in ("train", "validation"):
            return quoted_path(value, folder)
        return "true" if value is True else value if key in _UNQUOTED and value.isidentifier() else quoted(value)

    values = {key: written(key, guess.keys[key]) for key in _ORDER if key in guess.keys}
    remarks = {key: f"  # guessed: {_shown(reason)}" for key, reason in guess.reasons.items()}
    lines = {key: f"{key}: {value}{remarks.get(key, '')}" for key, value in values.items()}
    if guess.has_hidden_label and "labels" in values:
        lines["labels"] = f"# labels: {values['labels']}  # only if -1 is a class, and not a hidden answer"
    return lines


def _of_corpus(name: str, path: str, guess: Guess, flags: DataFlags) -> Draft:
    (column,), encoding = guess.inputs, flags.encoding
    if flags.columns:
        raise guess.unsure(
            "a corpus needs a header. Add a line that names the columns or, for a task, give --input and --target."
        )
    # With its one column, as `run` reads it.
    documents = list(islice(records(guess.sample.files, [column.name], encoding), 2))
    text = (
        TOP.format(title=quoted(f"Does pre-training on {name} help?"))
        + f"settings:  # shared by all arms\n  pretrain.corpus:\n    path: {path}\n"
        + f"    text: {quoted(column.name)}\n" * (column.name != "text")
        + f"    encoding: {quoted(encoding)}\n" * (encoding != "utf-8")
        + "  # tasks: [sentiment]  # in place of the scale's\n"
        + ARMS
    )
    guessed = f'Guessed: "{column.name}" is text to pre-train on. For a task, give --input and --target.'
    shown = (f"  {_shown(record.values[column.name])}" for _, record in documents)
    notes = [*_about_columns(guess), *[guessed] * (not flags.text), "", "Its first documents:", *shown, ""]
    return Draft(text, notes, is_ready=True)

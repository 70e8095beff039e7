"""The text of a first experiment file."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import yaml

from benchmark.data.catalogue.corpora import CORPORA
from benchmark.data.pretrained_model import PretrainedModel
from benchmark.data.readers.files import expanded
from benchmark.experiment import shipped
from benchmark.experiment.extends import read_files
from benchmark.init import pretrained

TOP = """\
title: {title}
scale: demo  # minutes on a CPU; `ablation-bench list` names the larger ones
seeds: 3
"""
ARMS = """\
arms:  # what differs; the first is the baseline
  pretrained: {}
  scratch: {pretrain: null}
  # bert_style: {pretrain.objective: bert_style}
"""
OWN_CORPUS = "  # pretrain.corpus: notes.txt  # your own text, in place of the scale's\n"


class Draft(NamedTuple):
    text: str
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    is_ready: bool = False
    """It can run as it is, since its data was read."""


def from_nothing(model: str | None, folder: Path) -> Draft:
    settings = "settings:  # shared by all arms\n  tasks: [sentiment]  # `init FILE.csv` writes a task of your own\n"
    if model:
        found = pretrained.find_model(model)
        settings += model_settings(model, found, folder, pretrained.steps_for(1000), has_labels=True)
        settings += "  finetune.phrasings: 1  # a plain instruction\n  evaluate.phrasings: 1\n" * (
            not pretrained.is_encoder(found)
        )
        return Draft(TOP.format(title=quoted(f"Does fine-tuning {model} help?")) + settings + pretrained.arms(found))
    return Draft(TOP.format(title="Does pre-training help?") + settings + OWN_CORPUS + ARMS)


def from_shipped(name: str) -> Draft:
    """A copy, in which the arms can be read and changed."""
    text = shipped.experiments()[name].read_text(encoding="utf-8")
    remark = f"# A copy of the shipped experiment {name}. Each arm names what differs from the shared settings.\n"
    if "\npaper:" in text or "\nquoted:" in text:
        remark += "# If you change an arm, remove the published figures that describe it, at the end.\n"
    return Draft(remark + text)


def from_experiment(source: str, folder: Path) -> Draft:
    read_files(shipped.locate(source))
    return Draft(
        f"extends: {quoted_path(source, folder)}\n"
        "settings:  # laid over those of that file\n  # model.layers: 4\n"
        "arms:  # added, or laid over the arm of that name\n  # shallow: {model.layers: {times: 0.5}}\n"
        "# drop: [scratch]  # inherited arms to leave out\n"
    )


def model_settings(name: str, model: PretrainedModel, folder: Path, steps: int, has_labels: bool) -> str:
    """The rates are left to each method's defaults."""
    relative = relative_path(model.location, folder)
    location = name.strip() if model.revision else relative if relative.startswith(".") else f"./{relative}"
    ranks = has_labels and not pretrained.is_encoder(model)
    return (
        f"  model.pretrained: {quoted(location)}\n"
        f"  finetune: {{budget: {{steps: {steps}}}, batch_size: {pretrained.BATCH_SIZE}}}  # a short first run\n"
        + "  evaluate.rank_labels: true  # every arm answers with its likeliest label\n"
        * ranks
    )


def stem(source: str) -> str:
    """A name for what is made from a file, a folder or a glob."""
    name = Path(Path(source).name.removesuffix(".gz")).stem
    return "".join(each for each in name if each.isprintable() and each not in "*?[]").strip(" .-_") or "data"


def relative_path(typed: str, folder: Path) -> str:
    """From the experiment's folder. A link keeps its own name, whose suffix gives the format."""
    path = expanded(typed).absolute()
    return os.path.relpath(path.parent.resolve() / path.name, folder)


def quoted_path(typed: str, folder: Path) -> str:
    relative = relative_path(typed, folder)
    is_misread = relative.startswith(("~", "hf:")) or relative.lower() in CORPORA
    return quoted("./" * is_misread + relative)


def quoted(text: str) -> str:
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).rstrip("\n")

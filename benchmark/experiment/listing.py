"""An arm's settings as plain data, for people and for other programs."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from benchmark.data.readers.records import AS_STORED
from benchmark.experiment.arms import Arm
from benchmark.settings.keys import STAGES, key_name
from benchmark.settings.pretrained import brings
from benchmark.settings.sections import ByCorpus, Settings
from benchmark.tasks.task import Task

_OF_ANY_MODEL = ("pretrained", "architecture", "d_model", "heads", "dropout", "z_loss", "adapters")
_RECIPE = re.compile(r"\.(corpus\.path|objective\.name|method|budget\.\w+|batch_size|optimizer\.(name|lr))$")
_TASK_FILES = re.compile(r"tasks\..+\.(train|validation|test)(/.+)?")


def nested_settings(arm: Arm) -> dict[str, Any]:
    """In the shape of an experiment file's `settings`."""
    if script := arm.script:
        return {"script": {"command": script.command, "watch": script.watch}, "params": dict(script.params)}
    return _described(arm, arm.settings) | {"tasks": [_task(arm, task) for task in arm.tasks]}


@lru_cache(maxsize=64)
def flat_settings(arm: Arm) -> dict[str, Any]:
    """By dotted key. What differs for one task stands under `tasks.NAME`."""
    flat = _with_tasks(arm)
    for task in arm.tasks:
        flat |= {f"tasks.{task.name}.{key}": value for key, value in _own_settings(arm, task).items()}
    return flat


def differences(arm: Arm, baseline: Arm) -> dict[str, Any]:
    shared = _changed(_with_tasks(arm), _with_tasks(baseline))
    found = dict(shared)
    namesakes = {task.name: task for task in baseline.tasks}
    for task in arm.tasks:
        if theirs := namesakes.get(task.name):
            own = _changed(_for_task(arm, task), _for_task(baseline, theirs))
            found |= {
                f"tasks.{task.name}.{key}": value for key, value in own.items() if (key, value) not in shared.items()
            }
    return found


def values_of(arm: Arm, keys: Iterable[str]) -> dict[str, Any]:
    """For keys that `differences` gives. None where the arm has no such setting."""
    flat = _with_tasks(arm)
    for task in arm.tasks:
        flat |= {f"tasks.{task.name}.{key}": value for key, value in _for_task(arm, task).items()}
    return {key: flat.get(key) for key in keys}


def spelt_differences(arm: Arm, baseline: Arm, *, with_paths: bool = True) -> str:
    found = differences(arm, baseline)
    return ", ".join(spelt_settings(found if with_paths else without_folders(found)))


def main_differences(arm: Arm, baseline: Arm) -> str:
    """Without what a pretrained model brings. Of a stage that the baseline lacks, the recipe and the arm's own keys."""
    new = tuple(f"{stage}." for stage in STAGES if not getattr(baseline.settings, stage))
    own = {key for layer in arm.changes for key in layer}
    found = [item for item in differences(arm, baseline).items() if not (arm.pretrained_model and brings(item[0]))]
    kept = {key: value for key, value in found if key in own or not key.startswith(new) or _RECIPE.search(key)}
    return ", ".join(spelt_settings(kept))


def spelt_settings(settings: Mapping[str, Any]) -> list[str]:
    return [f"{key}: {_spelt(value)}" for key, value in settings.items()]


def without_folders(settings: Mapping[str, Any]) -> dict[str, Any]:
    """For a report, which others read and which stays the same when its data moves."""
    return {
        key: [Path(path).name for path in value] if _TASK_FILES.fullmatch(key) and value else value
        for key, value in settings.items()
    }


def _spelt(value: Any) -> str:
    if isinstance(value, ByCorpus):
        return "{" + ", ".join(spelt_settings(dict(value))) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_spelt, value))}]"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _changed(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    """What an objective or a budget does not have follows from what it has, and is left out."""
    plugins = [key.removesuffix("plugin") for key in ours if key.endswith(".plugin") and ours[key] == theirs.get(key)]
    return {key: "default" for key in theirs if key not in ours and key.startswith(tuple(plugins))} | {
        key: value
        for key, value in ours.items()
        if value != theirs.get(key) or (key not in theirs and "." not in key)
        if value is not None or not (".objective." in key or ".budget." in key)
    }


def _with_tasks(arm: Arm) -> dict[str, Any]:
    if arm.script:
        return arm.script.settings() | ({"devices": arm.settings.devices} if arm.settings.devices else {})
    return dict(_flatten(_described(arm, arm.settings))) | {"tasks": ", ".join(task.name for task in arm.tasks)}


def _for_task(arm: Arm, task: Task) -> dict[str, Any]:
    if arm.script:
        return {}
    return dict(_flatten(_described(arm, arm.settings_for(task)))) | _definition(task)


def _task(arm: Arm, task: Task) -> dict[str, Any]:
    return _definition(task) | {"settings": _own_settings(arm, task)}


def _definition(task: Task) -> dict[str, Any]:
    if task.corpus:
        named = {"corpus": Path(task.corpus.text("corpus")).name, "text": task.column}
        return {"name": task.name, **named, "metrics": task.metrics, "margin": task.margin}
    template = {
        key: getattr(task, key) for key in ("name", "input", "target", "labels", "metrics", "margin", "encoding")
    }
    if task.messages:
        del template["input"], template["target"]
    others = ("messages", "entities", "extractive", "phrasings", "rationale", "family", "other_targets")
    template |= {key: value for key in (*others, "no_answer", "answer_after") if (value := getattr(task, key))}
    for naming in {files.naming for files in task.splits.values()} - {AS_STORED}:
        template["columns"] = naming.header or dict(naming.renamed)
    return template | {split: list(map(str, files.paths)) for split, files in task.splits.items() if not files.packaged}


def _own_settings(arm: Arm, task: Task) -> dict[str, Any]:
    if (own := arm.settings_for(task)) is arm.settings:
        return {}
    shared = dict(_flatten(_plain(arm.settings)))
    return {key: value for key, value in _flatten(_plain(own)) if value != shared.get(key)}


def _described(arm: Arm, settings: Settings) -> dict[str, Any]:
    """A pretrained model stands with what is known of it, and without the defaults that it never reads."""
    plain = _plain(settings)
    if not (pretrained := arm.pretrained_model):
        return plain
    model, huggingface = settings.model, pretrained.huggingface
    depths = {"encoder_layers": model.encoder_depth or None, "decoder_layers": model.decoder_depth or None}
    if huggingface:
        own = {key: plain["model"][key] for key in _OF_ANY_MODEL}
        own |= {"type": huggingface.definition["model_type"], "max_positions": huggingface.positions}
    else:
        unread = ("layers", *model.ignored, *["max_positions"] * (model.positions != "learned"))
        own = {key: value for key, value in plain["model"].items() if key not in (*unread, "init")}
    tokenizer = {
        "pretrained": model.pretrained,
        "vocab_size": huggingface.framing.size if huggingface else pretrained.rows,
    }
    return plain | {"tokenizer": tokenizer, "model": own | depths | {"chat_template": pretrained.is_chat}}


def _plain(settings: Any) -> dict[str, Any]:
    """As `dataclasses.asdict`, without its copying, which would dominate a large plan."""
    plain = {key_name(key): _plain(value) if is_dataclass(value) else value for key, value in vars(settings).items()}
    plugin: Any = plain.pop("plugin", None)
    return plain | dict(plugin.settings) | {"plugin": plugin.content[:8]} if plugin else plain


def _flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value

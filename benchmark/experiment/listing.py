"""An arm's settings as plain data, for people and for other programs."""

from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from functools import lru_cache
from typing import Any

from benchmark.experiment.arms import Arm
from benchmark.experiment.tasks import Task


def nested_settings(arm: Arm) -> dict[str, Any]:
    """In the shape of an experiment file's `settings`."""
    return _plain(arm.settings) | {"tasks": [_task(arm, task) for task in arm.tasks]}


@lru_cache(maxsize=64)
def flat_settings(arm: Arm) -> dict[str, Any]:
    """By dotted key. What differs for one task stands under `tasks.NAME`."""
    flat = dict(_flatten(_plain(arm.settings))) | {"tasks": ", ".join(task.name for task in arm.tasks)}
    for task in arm.tasks:
        flat |= {f"tasks.{task.name}.{key}": value for key, value in _own_settings(arm, task).items()}
    return flat


def differences(arm: Arm, baseline: Arm) -> dict[str, Any]:
    theirs = flat_settings(baseline)
    return {
        key: value
        for key, value in flat_settings(arm).items()
        if value != theirs.get(key) or (key not in theirs and "." not in key)
    }


def _task(arm: Arm, task: Task) -> dict[str, Any]:
    form = {key: getattr(task, key) for key in ("name", "input", "target", "labels", "metrics", "margin")}
    return form | {"settings": _own_settings(arm, task)}


def _own_settings(arm: Arm, task: Task) -> dict[str, Any]:
    if (own := arm.settings_for(task)) is arm.settings:
        return {}
    shared = dict(_flatten(_plain(arm.settings)))
    return {key: value for key, value in _flatten(_plain(own)) if value != shared.get(key)}


def _plain(settings: Any) -> dict[str, Any]:
    """As `dataclasses.asdict`, without its copying, which would dominate a large plan."""
    return {key: _plain(value) if is_dataclass(value) else value for key, value in vars(settings).items()}


def _flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value

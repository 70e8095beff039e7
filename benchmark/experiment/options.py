"""What the command line, or a caller, lays over an experiment's file."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmark.errors import InputError
from benchmark.experiment.document import Node, from_python, parse
from benchmark.experiment.schema import Layer, read_layer


@dataclass(frozen=True)
class Options:
    scale: str | None = None
    seeds: int | str | Sequence[int] | None = None
    arms: str | Sequence[str] | None = None
    set: Sequence[str] | Mapping[str, Any] = ()
    slurm: Sequence[str] | Mapping[str, Any] = ()
    split: str | None = None
    baseline: str | None = None
    data_dir: str | os.PathLike[str] | None = None


def flag_layers(flag: str, given: Sequence[str] | Mapping[str, Any], prefix: str) -> list[Layer]:
    """Each flag is a layer of its own, so that it can repeat a key."""
    if isinstance(given, Mapping):
        return [read_layer(from_python({prefix + key: value for key, value in given.items()}, flag), flag)]
    layers = []
    for text in [given] if isinstance(given, str) else given:
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f'{flag} {text}: write it as key=value, with no space around the "=".')
        node = Node(value, f"{flag} {text}", Path.cwd(), is_null=value.strip() in ("null", "~"))
        if value.lstrip().startswith(("[", "{", '"', "'")):
            node = parse(value, node.place, node.folder, numbered=False)
        layers.append(read_layer(replace(node, value={prefix + key.strip(): node}, is_null=False), flag))
    return layers


def spelt_flags(given: Sequence[str] | Mapping[str, Any]) -> list[str]:
    """As the command line would give them."""
    if isinstance(given, Mapping):
        return [f"{key}={_spelt(value)}" for key, value in given.items()]
    return [given] if isinstance(given, str) else list(given)


def _spelt(value: Any) -> str:
    if value is None or isinstance(value, dict | list | tuple):
        return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
    return str(value)

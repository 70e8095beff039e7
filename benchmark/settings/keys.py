"""The dotted keys of the settings classes, and what a mapping in the file assigns to them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from types import NoneType
from typing import Any, Literal, NamedTuple, get_origin

import yaml

from benchmark.errors import InputError
from benchmark.settings import sections
from benchmark.settings.document import Node, read_boolean, read_integer, read_number
from benchmark.settings.plugins import PLUGIN, SECTIONS, may_be_own
from benchmark.settings.script import is_script_key, script_values
from lightning_modules.config.checks import alternatives, suggestion, without_rule
from lightning_modules.config.optimizer import OptimizerConfig
from lightning_modules.config.plugins import INTERNAL

STAGES = ("pretrain", "finetune")
FOR_TASK = "for_task"
OF_A_TASK = ("finetune.", "evaluate.")
"""How the keys start that can differ between tasks."""
_FOR_TASK_KEY = re.compile(rf"{FOR_TASK}\.(.+?)\.((?:finetune|evaluate)(?:\..+)?)", re.DOTALL)
TOP_KEYS = (
    *("title", "scale", "seeds", "max_seeds", "baseline", "settings", "scales", "arms", "grid", "compare_within"),
    *("ladder", "components", "design", "tune", "paper", "quoted", "costs", "private", "extends", "drop"),
)
_SHORTHAND: dict[type, str] = {
    sections.CorpusSettings: "path",
    sections.FilterSettings: "name",
    sections.ObjectiveSettings: "name",
    OptimizerConfig: "name",
    sections.Selection: "split",
}
_KEEP_CASE = (
    "pretrain.corpus.path",
    "pretrain.corpus.text",
    "pretrain.corpus.bad_words",
    "tokenizer.pretrained",
    "tokenizer.source.pretrained",
    "model.pretrained",
)


class Key(NamedTuple):
    kind: Any
    nullable: bool


@dataclass(frozen=True)
class Times:
    """A multiple of the value that earlier layers gave."""

    factor: float


class ByMethod(dict[str, float]):
    """A default that waits for `finetune.method`, which a later layer may set."""


class Assignment(NamedTuple):
    value: Any
    node: Node


Layer = dict[str, Assignment]
ON = "on"
"""What `pretrain: {}` assigns, to undo an earlier `pretrain: null`."""


def key_name(field_name: str) -> str:
    """Python keeps the word `from` for itself."""
    return field_name.removesuffix("_")


def field_name(key: str) -> str:
    return "from_" if key == "from" else key


def _keys(section: Any, prefix: str) -> Iterator[tuple[str, Key]]:
    for field in (each for each in fields(section) if each.metadata != INTERNAL):
        kinds = [without_rule(each) for each in alternatives(field.type)]
        kind = str if get_origin(kinds[0]) is Literal else get_origin(kinds[0]) or kinds[0]
        yield prefix + key_name(field.name), Key(kind, NoneType in kinds)
        if is_dataclass(kinds[0]):
            yield from _keys(kinds[0], f"{prefix}{field.name}.")


KEYS = dict(_keys(sections.Settings, "")) | {"tasks": Key(list, nullable=False)}


def read_layer(node: Node, what: str) -> Layer:
    layer: Layer = {}
    for key, assignment in _assignments(node, what, ""):
        if key in layer:
            raise assignment.node.error(f'"{key}" is given twice, first at {layer[key].node.place}. Remove one.')
        layer[key] = assignment
    return layer


def of_task(layer: Layer, name: str) -> Layer:
    """What its `for_task` assigns to the task of that name."""
    found = ((for_one_task(key), assignment) for key, assignment in layer.items() if key.startswith(FOR_TASK))
    return {parts[1]: assignment for parts, assignment in found if parts and parts[0] == name.lower()}


def for_one_task(key: str) -> tuple[str, str] | None:
    """For a key of `for_task`: the task's name in lower case, and the setting."""
    found = _FOR_TASK_KEY.fullmatch(key)
    return (found[1], found[2]) if found else None


def check_for_a_task(layer: Layer) -> None:
    for key, assignment in layer.items():
        if not key.startswith(OF_A_TASK) or key == "evaluate.split":
            raise assignment.node.error(f'a task cannot set "{key}". Move it to the shared settings.')
        if assignment.value == sections.AS_BASELINE and key.endswith(".flops"):
            raise assignment.node.error(
                f'a task cannot set "{key}: {sections.AS_BASELINE}". Move it to the shared settings.'
            )


def known_key(typed: str, node: Node) -> str:
    key = typed.strip().lower()
    if key in KEYS or key.startswith("slurm."):
        return key
    section, _, last = key.rpartition(".")
    if last == "times" and section in KEYS and KEYS[section].kind in (sections.Budget, int, float):
        return key
    if may_be_own(key):
        return key
    raise unknown_setting(typed, node)


def unknown_setting(typed: str, node: Node) -> InputError:
    return node.error(f'unknown setting "{typed}". {_nearest(typed.strip().lower())}')


def leaf_key(key: str) -> str:
    """`pretrain.objective: lm` is short for `pretrain.objective.name: lm`."""
    kind = KEYS[key].kind if key in KEYS else None
    return f"{key}.{_SHORTHAND[kind]}" if kind in _SHORTHAND else key


def scalar(key: str, node: Node) -> Any:
    if key not in KEYS:  # a plugin's own, which alone knows its type
        return tuple(item.text(key) for item in node.items()) if isinstance(node.value, list) else node.text(key)
    kind, nullable = KEYS[key]
    if node.is_null and nullable:
        return None
    section, _, last = key.rpartition(".")
    if SECTIONS.get(section) == last and PLUGIN.fullmatch(named := node.text(key).strip()):
        return named
    if key in sections.CAN_BE_AUTO and isinstance(node.value, str) and node.value.strip().lower() == sections.AUTO:
        return sections.AUTO
    if last == "betas":
        return tuple(read_number(item, key) for item in node.listed())
    if kind is sections.ByCorpus:
        return _by_corpus(key, node)
    if kind is tuple:
        if not (names := tuple(dict.fromkeys(item.name(f"a name in {key}") for item in node.listed()))):
            raise node.error(f"{key} is empty. List some{', or write all or others' * (last == 'tasks')}.")
        return names
    if key.endswith(".flops") and (word := node.text(key).strip().lower()).isalpha():
        if word != sections.AS_BASELINE:
            raise node.error(f'{key} must be a number such as 1e18, or {sections.AS_BASELINE}, not "{word}".')
        return sections.AS_BASELINE
    if kind is str:
        return node.text(key) if key in _KEEP_CASE else node.text(key).strip().lower()
    return {int: read_integer, float: read_number, bool: read_boolean}[kind](node, key)


def _by_corpus(key: str, node: Node) -> sections.ByCorpus:
    if not (isinstance(node.value, dict) and node.value):
        raise node.error(f"{key} must give a number for each corpus, as in {{wikipedia_en: 70, code.jsonl: 30}}.")
    read, found = read_integer if key.endswith(".tokens") else read_number, dict[str, float | None]()
    for typed, own in node.mapping(key).items():
        if (name := sections.corpus_name(typed)) in found:
            raise own.error(f'{key} names "{name}" twice. Remove one.')
        number = None if own.is_null else read(own, f"{key} of {name}")
        found[name] = int(number) if number is not None and number == int(number) else number
    return sections.ByCorpus(found.items())


def _assignments(mapping: Node, what: str, prefix: str) -> Iterator[tuple[str, Assignment]]:
    for typed, node in mapping.mapping(what).items():
        if (path := (prefix + typed).strip().lower()).partition(".")[0] == FOR_TASK:
            yield from _for_tasks(path, node)
            continue
        if is_script_key(path):
            yield from ((key, Assignment(value, own)) for key, value, own in script_values(prefix + typed, node))
            continue
        key = known_key(prefix + typed, node)
        if key.startswith("slurm."):
            yield key, Assignment(_untyped(node), node)
        elif key not in KEYS and key.endswith(".times") and not may_be_own(key):
            yield key.removesuffix(".times"), Assignment(_times(node), node)
        elif key not in KEYS:
            yield key, Assignment(None if node.is_null else scalar(key, node), node)
        elif key == "tasks":
            yield key, Assignment(node, node)
        elif key in STAGES and (node.is_null or node.value == {}):
            if node.value == "":
                raise node.error(f'{key} is empty. Write "{key}: null" to skip that stage, or remove the line.')
            yield key, Assignment(None if node.is_null else ON, node)
        elif key == "pretrain.corpus" and node.is_null and node.value:
            raise node.error(
                "pretrain.corpus cannot be null. To train on tasks alone, set pretrain.mixture.corpus: false."
            )
        elif leaf_key(key) != key and isinstance(node.value, str):
            yield leaf_key(key), Assignment(scalar(leaf_key(key), node), node)
        elif KEYS[key].kind is dict or is_dataclass(KEYS[key].kind):
            if key != "slurm" and node.value != "" and not isinstance(node.value, dict):
                raise node.error(f"{key} must be a mapping{' or null' * (key in STAGES)}. {_members(key)}")
            yield from _assignments(node, key, f"{key}.")
        elif KEYS[key].kind in (int, float) and isinstance(node.value, dict) and node.value:
            yield key, Assignment(_times(node.fields(key, ["times"]).get("times", node)), node)
        else:
            yield key, Assignment(scalar(key, node), node)


def _for_tasks(path: str, node: Node) -> Iterator[tuple[str, Assignment]]:
    if found := for_one_task(path):
        name, typed = found
        check_for_a_task(layer := read_layer(replace(node, value={typed: node}, is_null=False), path))
        yield from ((f"{FOR_TASK}.{name}.{key}", assignment) for key, assignment in layer.items())
    elif isinstance(node.value, dict):
        yield from _assignments(node, path, f"{path}.")
    else:
        raise node.error(
            f'"{path}" must name a task and its finetune or evaluate settings, as in '
            f"{FOR_TASK}: {{sst2: {{finetune.optimizer.lr: 0.01}}}}."
        )


def _times(node: Node) -> Times:
    return Times(read_number(node, "times"))


def _untyped(node: Node) -> Any:
    """submitit's options have no schema here. A time such as 1:30:00 stays text."""
    if isinstance(node.value, dict):
        return {key: _untyped(item) for key, item in node.value.items()}
    if isinstance(node.value, list):
        return [_untyped(item) for item in node.value]
    if node.value.lower() in ("true", "false"):
        return yaml.safe_load(node.value.lower())
    is_count = re.fullmatch(r"0|[1-9][0-9]{0,16}", node.value)
    return None if node.is_null else int(node.value) if is_count else node.value


def _members(section: str) -> str:
    names = [key.rpartition(".")[2] for key in KEYS if key.rpartition(".")[0] == section]
    return f"Its keys are: {', '.join(names)}."


def _nearest(key: str) -> str:
    if elsewhere := [known for known in KEYS if known.endswith(f".{key}")]:
        return "Did you mean " + " or ".join(f'"{known}"' for known in elsewhere) + "?"
    if (top := key.partition(".")[0]) in TOP_KEYS:
        flag = f", or pass --{top.replace('_', '-')}" if top in ("scale", "seeds", "max_seeds") else ""
        return f'"{top}" is not a setting: write it at the top level of the file{flag}.'
    if "=" in key or ":" in key:
        return 'Write "key: value", with a space after the colon.'
    section, _, last = key.rpartition(".")
    siblings = [known.rpartition(".")[2] for known in KEYS if known.rpartition(".")[0] == section]
    if section and siblings:
        return suggestion(last, siblings).replace('mean "', f'mean "{section}.')
    nearest = suggestion(key, KEYS)
    return (
        nearest
        if nearest.startswith("Did")
        else suggestion(key, [*(known for known in KEYS if "." not in known), "script", "params"])
    )

"""Layers of assignments, of which the later wins, and the settings that they add up to."""

from collections.abc import Sequence
from dataclasses import fields, is_dataclass, replace
from functools import cache, reduce
from pathlib import Path
from typing import Any

from benchmark.data.catalogue.corpora import CORPORA
from benchmark.errors import InputError
from benchmark.settings import pretrained
from benchmark.settings.document import from_python
from benchmark.settings.keys import (
    FOR_TASK,
    KEYS,
    ON,
    STAGES,
    Assignment,
    ByMethod,
    Layer,
    Times,
    field_name,
    of_task,
    unknown_setting,
)
from benchmark.settings.plugins import GIVING_WAY, PLUGIN, SECTIONS, load_plugin, own_keys
from benchmark.settings.script import OF_A_SCRIPT
from benchmark.settings.sections import BUDGET_UNITS, Budget, Settings
from lightning_modules.config.checks import SettingError

_OF_A_BUDGET = [each.name for each in fields(Budget)]
_RATE = "finetune.optimizer.lr"
_DEPTHS = ("model.encoder_layers", "model.decoder_layers")
_DEFAULTS = Settings()
_MOST_KEPT = 10_000
_built: dict[str, Any] = {}
"""Sections, by their values as text. The arms of a grid share most of theirs."""


def stack(below: Layer, *layers: Layer, task: str | None = None) -> Layer:
    """The result holds plain values, in the order in which they were last assigned.

    What a layer assigns to `task` alone follows that layer. What it assigns to other tasks is left out.
    """
    for layer in layers:
        below = _apply(below, {key: each for key, each in layer.items() if not key.startswith(FOR_TASK)})
        if task and (own := of_task(layer, task)):
            below = _apply(below, own)
    return below


def together(layers: Sequence[Layer]) -> list[Layer]:
    """For a grid's axes and for flags, whose order means little: a name must not drop the rate that came before it."""
    plain: Layer = {}
    multiples = []
    for layer in layers:
        values, factors = _split(layer)
        replaced = {rival for key in values for rival in rivals(key)}
        plain = {key: kept for key, kept in plain.items() if key not in replaced} | values
        multiples += [factors] if factors else []
    return [plain, *multiples]


def rivals(key: str) -> list[str]:
    """The key, and those that cannot stand beside it."""
    section, _, last = key.rpartition(".")
    is_unit = section.endswith(".budget") and key in KEYS and last in BUDGET_UNITS
    return [f"{section}.{name}" for name in _OF_A_BUDGET] if is_unit else [key]


def overruled(below: Layer, key: str, value: Any) -> list[str]:
    """The earlier keys that an assignment removes, replaces, or takes precedence over."""
    shadowed = ["model.layers"] if key in _DEPTHS else []
    return [old for old in (*_outdated(below, key, value), *shadowed) if old in below]


def revived(below: Layer, arm: list[Layer]) -> Layer:
    """An arm that sets something in a stage wants that stage, even if the shared settings turned it off."""
    wanted = {key.partition(".")[0] for layer in arm for key in layer if "." in key}
    return {key: assignment for key, assignment in below.items() if key not in STAGES or key not in wanted}


def build(stacked: Layer) -> Settings:
    stacked = pretrained.fitted(_with_rate(stacked))
    tree: dict[str, Any] = _tree(stacked) | {stage: None for stage in STAGES if stage in stacked}
    if pretrained_model := pretrained.pretrained_model(stacked):
        tree["model"] = dict(pretrained_model.sizes) | tree["model"]
    return _section(Settings, "", tree, stacked)


def build_section(stacked: Layer, section: str) -> Any:
    """One section, such as `pretrain.corpus`, whether or not its stage is on."""
    stacked = _with_rate(stacked)
    prefix, stacked = f"{section}.", pretrained.fitted(stacked) if section in STAGES else stacked
    inside = {key.removeprefix(prefix): assignment for key, assignment in stacked.items() if key.startswith(prefix)}
    return _section(KEYS[section].kind, prefix, _tree(inside), stacked)


def _with_rate(stacked: Layer) -> Layer:
    if _RATE not in stacked or not isinstance(rates := stacked[_RATE].value, ByMethod):
        return stacked
    # An unknown method is refused with its section.
    return stacked | {
        _RATE: stacked[_RATE]._replace(value=rates.get(_value(stacked, "finetune.method"), rates["full"]))
    }


def _tree(stacked: Layer) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, assignment in stacked.items():
        if key != "tasks" and key not in STAGES and not key.startswith(OF_A_SCRIPT):
            branch, (sections, last) = tree, _path(key)
            for name in sections:
                branch = branch[name] if name in branch else branch.setdefault(name, {})
            branch[last] = assignment.value
    return tree


@cache
def _path(key: str) -> tuple[list[str], str]:
    *sections, last = key.split(".", 1) if key.startswith("slurm.") else key.split(".")
    return sections, last


def _apply(below: Layer, layer: Layer) -> Layer:
    values, factors = _split(layer)
    result = dict(below)
    for key, assignment in values.items():
        for outdated in _outdated(below, key, assignment.value):
            result.pop(outdated, None)
    result |= {key: assignment for key, assignment in values.items() if key not in STAGES or assignment.value != ON}
    scaled = {
        part: _scaled(result, part, times)
        for key, times in factors.items()
        for part in _scaled_keys(result, key)
        if part == key or part not in _DEPTHS or part not in layer
    }
    return {key: kept for key, kept in result.items() if key not in scaled} | scaled if scaled else result


def _split(layer: Layer) -> tuple[Layer, Layer]:
    factors = {key: assignment for key, assignment in layer.items() if isinstance(assignment.value, Times)}
    return {key: assignment for key, assignment in layer.items() if key not in factors}, factors


def _outdated(below: Layer, key: str, value: Any) -> Sequence[str]:
    """The earlier keys that an assignment removes."""
    if key.endswith(".name") and key in KEYS and value != _value(below, key):
        # Adafactor's rate must never reach AdamW.
        return [old for old in below if old.startswith(key.removesuffix("name"))]
    if key == "pretrain.corpus.path" and value.strip().lower() in CORPORA:
        return key, "pretrain.corpus.text", "pretrain.corpus.encoding"
    if key == "model.architecture" and value != _value(below, key) and PLUGIN.fullmatch(_value(below, key)):
        return [key, *(old for old in below if old.startswith("model.") and old not in KEYS)]
    if key == "model.pretrained" and value:
        return [key, *filter(pretrained.brings, below)]
    return (key, *_DEPTHS) if key == "model.layers" else rivals(key)


def _scaled_keys(stacked: Layer, key: str) -> list[str]:
    if key.endswith(".budget"):
        return [f"{key}.{unit}" for unit in _OF_A_BUDGET if _value(stacked, f"{key}.{unit}") is not None]
    return [key, *(depth for depth in _DEPTHS if key == "model.layers" and depth in stacked)]


def _scaled(stacked: Layer, key: str, times: Assignment) -> Assignment:
    base = _value(stacked, key)
    if isinstance(base, ByMethod):
        by_method = {name: _scaled({key: times._replace(value=rate)}, key, times).value for name, rate in base.items()}
        return Assignment(ByMethod(by_method), times.node)
    if base is None and key in _DEPTHS:
        base = _value(stacked, "model.layers")
    if base is None or isinstance(base, str):
        raise times.node.error(f"{key} has no earlier value for times to multiply. Give a plain number.")
    product = base * times.value.factor
    if abs(product) > (1e18 if KEYS[key].kind is int else 1e30):
        raise times.node.error(f"times makes {key} too large. Give a smaller factor.")
    # Twelve digits make 0.1 x 3 the same setting as 0.3.
    return Assignment(int(product + 0.5) if KEYS[key].kind is int else float(f"{product:.12g}"), times.node)


def _value(stacked: Layer, key: str) -> Any:
    if key in stacked:
        return stacked[key].value
    section, _, last = key.rpartition(".")
    # Defaults in these sections follow from the section's other keys.
    if last != "name" and section.endswith((".optimizer", ".objective", ".budget")):
        built = build_section(stacked, section)
        return getattr(built.build() if section.endswith(".objective") and built.plugin else built, last, None)
    return _default(key)


@cache
def _default(key: str) -> Any:
    return reduce(getattr, map(field_name, key.split(".")), _DEFAULTS)


def _section(kind: Any, prefix: str, values: dict[str, Any], stacked: Layer) -> Any:
    if prefix and not values:
        return _default(prefix[:-1])
    if (text := prefix and f"{prefix}{values}") in _built:
        return _built[text]
    arguments = {field_name(name): value for name, value in values.items()}
    for name, value in values.items():
        if isinstance(value, dict) and is_dataclass(inner := KEYS[prefix + name].kind):
            arguments[name] = _section(inner, f"{prefix}{name}.", value, stacked)
    if prefix[:-1] in SECTIONS:
        arguments = _with_plugin(prefix, arguments, stacked)
    if prefix == "finetune.optimizer." and arguments.get("name", "adafactor") == "adafactor":
        default = _default(prefix[:-1])
        arguments = {"lr": default.lr, "schedule": default.schedule} | arguments
    try:
        section = kind(**arguments)
    except SettingError as error:
        raise _located(error, prefix, stacked) from None
    if text and ".py:" not in text and len(_built) < _MOST_KEPT:  # a plugin's file may have changed
        _built[text] = section
    return section


def _with_plugin(prefix: str, values: dict[str, Any], stacked: Layer) -> dict[str, Any]:
    """A plugin takes the keys that are none of ours. An objective takes all."""
    naming = SECTIONS[prefix[:-1]]
    own = [name for name in values if prefix + name not in KEYS and prefix + name in stacked]
    if prefix + naming not in stacked or not PLUGIN.fullmatch(named := values[naming] or ""):
        for name in own:
            raise unknown_setting(prefix + name, stacked[prefix + name].node)
        return values
    role = "architecture" if prefix == "model." else prefix.split(".")[-2]
    own = [name for name in values if name != naming] if role == "objective" else own

    def node_of(name: str) -> Any:
        """With the value in force, which `times` or tuning may have made."""
        node, value = stacked[prefix + name].node, values[name]
        return replace(from_python(value, node.place), owner=node.owner, folder=node.folder)

    offered = {name: node_of(name) for name in values if name in GIVING_WAY and prefix + name in stacked}
    plugin = load_plugin(node_of(naming), role, {name: node_of(name) for name in own}, offered)
    taken = {*own, *(offered.keys() & own_keys(plugin, role))}
    kept = {name: value for name, value in values.items() if name not in taken}
    return kept | {naming: Path(named).name, "plugin": plugin}


def _located(error: SettingError, prefix: str, stacked: Layer) -> InputError:
    """Blame the last line that set one of the keys at fault."""
    at_fault = [key for key in stacked if key.removeprefix(prefix) in error.keys and key.startswith(prefix)]
    key = (at_fault or [key for key in stacked if key.startswith(prefix)])[-1]
    return stacked[key].node.error(f"{prefix[:-1]}: {error}" if prefix else str(error))

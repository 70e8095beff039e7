"""Arms: what each changes, from `grid:` and `arms:`, and the settings that follow."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, islice, product

from benchmark.data.released import Released
from benchmark.experiment import pretrained
from benchmark.experiment.axes import Axes
from benchmark.experiment.document import Node
from benchmark.experiment.layering import build, build_section, revived, rivals, stack, together
from benchmark.experiment.schema import Layer, Times, read_layer
from benchmark.experiment.settings import Finetuning, Settings
from benchmark.experiment.tasks import Task
from lightning_modules.checks import suggestion

MAX_RUNS = 100_000

Changes = dict[str, list[Layer]]
"""Each arm's own layers."""


@dataclass(frozen=True, eq=False)
class Arm:
    name: str
    tasks: list[Task]
    shared: Layer
    """The scale and the file's shared settings, stacked."""
    overrides: list[Layer]
    """From the command line."""
    changes: list[Layer]
    """The arm's own, and after them what tuning chose for it."""
    task_changes: Mapping[str, list[Layer]]

    @property
    def shared_with_overrides(self) -> Layer:
        return stack(self.shared, *self.overrides)

    @cached_property
    def stacked(self) -> Layer:
        return self._stack({})

    @cached_property
    def settings(self) -> Settings:
        return build(self.stacked)

    def settings_for(self, task: Task) -> Settings:
        if not task.settings and task.name not in self.task_changes:
            return self.settings
        if task not in self._for_tasks:
            self._for_tasks[task] = build(self.stacked_for(task))
        return self._for_tasks[task]

    @cached_property
    def _for_tasks(self) -> dict[Task, Settings]:
        return {}

    @cached_property
    def released(self) -> Released | None:
        return pretrained.released(self.stacked)

    def stacked_for(self, task: Task) -> Layer:
        return stack(self._stack(task.settings), *self.task_changes.get(task.name, []))

    def handling_of(self, task: Task | None) -> Finetuning:
        """A task's lengths and choice of checkpoint hold wherever it is read, even with no fine-tuning."""
        if task is None:
            return self.settings.finetune or build_section(self.stacked, "finetune")
        return self.settings_for(task).finetune or build_section(self.stacked_for(task), "finetune")

    def changed(self, layer: Layer, task: Task | None = None) -> "Arm":
        if task is None:
            return replace(self, changes=[*self.changes, layer])
        for_task = [*self.task_changes.get(task.name, []), layer]
        return replace(self, task_changes={**self.task_changes, task.name: for_task})

    def _stack(self, of_task: Layer) -> Layer:
        return stack(revived(stack(self.shared, of_task, *self.overrides), self.changes), *self.changes)


def read_changes(grid: Node | None, arms: Node | None, within: Node | None) -> tuple[Changes, Axes]:
    """An entry of `arms` patches the grid's cell of that name, or else adds an arm."""
    cells, levels = _cells(grid) if grid else ({}, {})
    changes = dict(cells)
    for name, node in (_named(arms, "arms") if arms else {}).items():
        if cells and "/" in name and name not in cells:
            raise node.error(f'the grid has no cell "{name}". {suggestion(name, islice(cells, 1000))}')
        changes[name] = [*cells.get(name, []), _arm_layer(node.owned_by(f'arm "{name}"'))]
    names = list(grid.mapping("grid")) if grid else []
    places = {arm: levels.get(arm, (arm,)) for arm in changes} if names else {}
    return changes, Axes(names, places, _within(within, names) if within else [])


def _within(node: Node, axes: list[str]) -> list[int]:
    if len(axes) < 2:
        raise node.error("compare_within needs a grid of two axes or more. A ladder needs none.")
    chosen = sorted({axes.index(item.choice("axis", axes)) for item in node.listed()})
    if len(chosen) == len(axes):
        raise node.error("compare_within names every axis, so each cell would be its own baseline. Leave one out.")
    return chosen


def on_ladder(ladder: Node, changes: Changes, axes: Axes) -> tuple[Changes, Axes]:
    """Every arm on every rung. An arm's own settings come later, so that it can multiply the rung's."""
    entries = list(ladder.mapping("ladder").items())
    axis, node = entries[0] if len(entries) == 1 and isinstance(entries[0][1].value, list) else ("ladder", ladder)
    rungs = _levels(axis, node.owned_by("the ladder"))
    if len(rungs) < 2:
        raise ladder.error("a ladder needs two rungs or more, each a name with its budget or size.")
    if (size := len(rungs) * len(changes)) > MAX_RUNS:
        raise ladder.error(f"the ladder makes {size:,} arms, and the limit is {MAX_RUNS:,} runs. Use fewer rungs.")
    placed, levels = {}, {}
    for (rung, layer), (arm, own) in product(rungs.items(), changes.items()):
        if "/" in rung:
            raise ladder.error(f'the rung "{rung}" has a "/" in its name, which separates it from the arm. Rename it.')
        for later in own:
            _check_independent(layer, later)
        placed[f"{rung}/{arm}"], levels[f"{rung}/{arm}"] = [layer, *own], (rung, *axes.levels.get(arm, (arm,)))
    return placed, Axes([axis, *(axes.names or ["arm"])], levels, [0, *(each + 1 for each in axes.within)], True)


def patched(changes: Changes, patches: Node) -> Changes:
    """With what a file's entry in `scales` says about single arms."""
    result = dict(changes)
    for name, node in _named(patches, "arms").items():
        if name not in changes:
            raise node.error(f'there is no arm "{name}". {suggestion(name, islice(changes, 1000))}')
        result[name] = [*changes[name], _arm_layer(node.owned_by(f'arm "{name}"'))]
    return result


def _named(mapping: Node, what: str) -> dict[str, Node]:
    named: dict[str, Node] = {}
    for typed, node in mapping.mapping(what).items():
        if (name := replace(node, value=typed).name("a name")) in named:
            raise node.error(f'"{name}" is given twice, first at {named[name].place}. Remove one.')
        named[name] = node
    return named


def _cells(grid: Node) -> tuple[Changes, dict[str, tuple[str, ...]]]:
    axes = [_levels(name, node.owned_by(f'axis "{name}"')) for name, node in grid.mapping("grid").items()]
    if (size := math.prod(map(len, axes))) > MAX_RUNS:
        raise grid.error(f"the grid has {size:,} cells, and the limit is {MAX_RUNS:,} runs. Use fewer levels.")
    for first, second in combinations(axes, 2):
        for earlier, later in product(first.values(), second.values()):
            _check_independent(earlier, later)
    levels = {"/".join(names): names for names in product(*axes)} if axes else {}
    if axes and len(levels) < size:
        raise grid.error('two cells get the same name. Take "/" out of the names of the levels.')
    cells = {
        cell: together([axis[name] for axis, name in zip(axes, names, strict=True)]) for cell, names in levels.items()
    }
    return cells, levels


def _check_independent(earlier: Layer, later: Layer) -> None:
    """Otherwise a cell would bear the name of a level that it does not have."""
    for key, (value, node) in later.items():
        for rival in earlier.keys() & rivals(key):
            other = earlier[rival]
            is_relative = isinstance(value, Times) or isinstance(other.value, Times)
            if not is_relative and (key, value) != (rival, other.value):
                raise node.error(f"{key} clashes with {other.node.owner}, at {other.node.place}. Set it on one axis.")


def _levels(axis: str, node: Node) -> dict[str, Layer]:
    levels: dict[str, Layer] = {}
    if isinstance(node.value, dict):
        for name, level in _named(node, axis).items():
            if isinstance(level.value, list):
                raise level.error(f'a named level holds settings, not a list. Write the axis as "{axis}.{name}".')
            levels[name] = _arm_layer(level)
    else:
        for item in node.items():
            if (name := replace(item, value=_level_name(item)).name("a level")) in levels:
                raise item.error(f'the level "{name}" is listed twice. Remove one.')
            levels[name] = _arm_layer(replace(item, value={axis: item}, is_null=False))
    if not levels:
        raise node.error("an axis needs levels: a list of values, or a mapping of names to settings.")
    return levels


def _level_name(node: Node) -> str:
    if isinstance(node.value, dict):
        return " ".join(f"{key}=" * (key != "name") + _level_name(item) for key, item in node.value.items()) or "{}"
    return "+".join(map(_level_name, node.value)) if isinstance(node.value, list) else node.value


def _arm_layer(node: Node) -> Layer:
    layer = read_layer(node, "an arm")
    if "evaluate.split" in layer:
        raise layer["evaluate.split"].node.error("all arms are scored on one split. Move evaluate.split to settings.")
    return layer

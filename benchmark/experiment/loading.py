"""An experiment file and the command line's options, validated together."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from benchmark.data.files import expanded
from benchmark.errors import InputError
from benchmark.experiment import pretrained, scalars, shipped, unheeded
from benchmark.experiment.arms import MAX_RUNS, Arm, Changes, on_ladder, patched, read_changes
from benchmark.experiment.axes import Axes
from benchmark.experiment.document import Node, from_python, parse, read_document
from benchmark.experiment.layering import stack, together
from benchmark.experiment.paper import PaperTable, read_paper_table
from benchmark.experiment.quoted import Quoted, read_quoted
from benchmark.experiment.schema import KEYS, TOP_KEYS, Layer, read_layer
from benchmark.experiment.settings import AS_BASELINE
from benchmark.experiment.tasks import Task, read_tasks
from benchmark.experiment.tuning import Tuning, read_tuning
from benchmark.experiment.writability import check_writable

Source = str | os.PathLike[str] | Mapping[str, Any]

MAX_SEED = 2**31 - 1


@dataclass(frozen=True)
class Options:
    """What the command line, or a caller, lays over the file."""

    scale: str | None = None
    seeds: int | str | Sequence[int] | None = None
    arms: str | Sequence[str] | None = None
    set: Sequence[str] | Mapping[str, Any] = ()
    slurm: Sequence[str] | Mapping[str, Any] = ()
    split: str | None = None
    baseline: str | None = None
    data_dir: str | os.PathLike[str] | None = None


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    scale: str
    seeds: list[int]
    baseline: str
    arms: list[Arm]
    """Those that were asked for."""
    all_arms: list[Arm]
    """With the file's baseline first."""
    tuning: Tuning | None
    data_dir: Path | None
    overridden: list[str]
    axes: Axes
    source: str
    """The file's name, or that of the shipped experiment."""
    folder: Path
    is_private: bool = False
    paper: PaperTable | None = None
    quoted: Quoted | None = None
    only_scores: bool = False
    """`--split test` trains nothing."""
    warnings: list[str] = field(default_factory=list)

    @property
    def split(self) -> str:
        return self.arms[0].settings.evaluate.split

    @property
    def label(self) -> str:
        """Its name in MLflow and Optuna, and its folder among the reports."""
        return f"{self.name}/{self.scale}" + "/test" * (self.split == "test")

    def baseline_of(self, arm: Arm) -> Arm:
        return self._by_name[self.axes.baseline_of(arm.name, self.baseline)]

    def written_baseline(self, arm: Arm) -> Arm:
        """The arm's baseline in the file, whatever --arms and --baseline say."""
        return self._by_name[self.axes.baseline_of(arm.name, self.all_arms[0].name)]

    @cached_property
    def _by_name(self) -> dict[str, Arm]:
        return {arm.name: arm for arm in self.all_arms}


def load_experiment(source: Source, options: Options) -> Experiment:
    name, root = _document(source)
    given = _top_level(root)
    for key in ("scale", "seeds"):
        if getattr(options, key) is not None:
            given[key] = from_python(getattr(options, key), f"--{key}")
    scale = given["scale"].choice("scale", shipped.scales()) if "scale" in given else "demo"
    seeds = _seeds(given["seeds"]) if "seeds" in given else [0, 1, 2]
    changes, axes = read_changes(given.get("grid"), given.get("arms"), given.get("compare_within"))
    if not changes:
        raise root.error('there are no arms. Add "arms:", with a name and the settings that differ for each.')

    data_dir = _data_dir(options)
    set_layers = together(_flag_layers("--set", options.set, ""))
    overrides = [*set_layers, *_flag_layers("--slurm", options.slurm, "slurm.")]
    if options.split is not None:
        overrides.append(read_layer(from_python({"evaluate.split": options.split}, "--split"), "--split"))
    of_file = read_layer(given["settings"], "settings") if "settings" in given else {}
    of_file_at_scale, changes = _at_scale(given.get("scales"), scale, changes)
    named, top_rung = list(changes), ""
    if "ladder" in given:
        changes, axes = on_ladder(given["ladder"], changes, axes)
        top_rung = axes.levels[next(reversed(changes))][0] + "/"
    if (runs := len(changes) * len(seeds)) > MAX_RUNS:
        raise root.error(f"{runs:,} runs are more than the limit of {MAX_RUNS:,}. Use fewer arms or seeds.")
    first = _baseline(root, given, changes, axes, named)
    baselines = {axes.baseline_of(arm, first) for arm in changes}
    arms = _arms(changes, baselines, [_of_scale(scale), of_file, of_file_at_scale], overrides, data_dir)
    tuning = read_tuning(given["tune"], seeds) if "tune" in given else None
    for arm in arms.values():
        _ = arm.settings, [arm.settings_for(task) for task in arm.tasks]
        check_writable(arm)
        if tuning:
            tuning.check(arm)

    chosen = _chosen(arms, options.arms, axes, named)
    running = [arms[arm] for arm in chosen]
    baseline = first if first in chosen else chosen[0]
    if options.baseline is not None:
        running_names = [name for name in named if axes.has_ladder and set(axes.on_rungs(name)) & set(chosen)]
        baseline = from_python(options.baseline, "--baseline").choice("arm", [*chosen, *running_names])
        baseline = baseline if baseline in arms else next(arm for arm in axes.on_rungs(baseline) if arm in chosen)
    tasks = dict.fromkeys(task.name for arm in arms.values() for task in arm.tasks)
    quoted = read_quoted(given["quoted"], named, tasks, top_rung) if "quoted" in given else None
    return Experiment(
        name=name,
        title=given["title"].name("title") if "title" in given else name,
        scale=scale,
        seeds=seeds,
        baseline=baseline,
        arms=running,
        all_arms=sorted(arms.values(), key=lambda arm: arm.name != first),
        tuning=tuning,
        data_dir=data_dir,
        overridden=_spelt(options.set),
        axes=axes,
        source="EXPERIMENT" if isinstance(source, Mapping) else Path(source).name,
        folder=root.folder,
        is_private="private" in given and scalars.switch(given["private"], "private"),
        paper=read_paper_table(given["paper"], named, top_rung) if "paper" in given else None,
        quoted=quoted,
        only_scores=options.split is not None and running[0].settings.evaluate.split == "test",
        warnings=[
            *unheeded.beaten(set_layers, running, tuning.space if tuning else ()),
            *unheeded.dropped([of_file, of_file_at_scale], running),
            *unheeded.inert([of_file_at_scale, *set_layers], list(arms.values())),
            *(quoted.warnings if quoted else ()),
        ],
    )


def _document(source: Source) -> tuple[str, Node]:
    if isinstance(source, Mapping):
        name = re.sub(r"\W+", "_", str(source.get("title") or "").lower())[:60].strip("_")
        return name or "experiment", from_python(source, "the experiment")
    path = shipped.locate(os.fspath(source))
    return path.stem.strip(".") or "experiment", read_document(path, path.name)


def _top_level(root: Node) -> dict[str, Node]:
    for key, node in root.mapping("an experiment").items():
        if key.lower() in KEYS:
            raise node.error(f'"{key}" is a setting. Put it under "settings:", or in an arm.')
    return root.fields("an experiment", TOP_KEYS)


def _baseline(root: Node, given: dict[str, Node], arms: Collection[str], axes: Axes, named: list[str]) -> str:
    """`named` has the arms' names without their rungs."""
    # A grid's level can be named null.
    typed = root.mapping("an experiment").get("baseline")
    node = typed if typed and typed.is_null and typed.value in named else given.get("baseline")
    name = node.choice("baseline arm", dict.fromkeys([*named, *arms])) if node else next(iter(arms))
    name = name if name in arms else axes.on_rungs(name)[0]
    if node and "compare_within" in given and len(axes.levels[name]) < len(axes.names):
        raise node.error("with compare_within, the baseline must be a cell of the grid. Name one.")
    return name


def _data_dir(options: Options) -> Path | None:
    given = options.data_dir or os.environ.get("BENCHMARK_DATA")
    if options.data_dir and not os.path.isdir(expanded(options.data_dir)):  # noqa: PTH112 (it never raises)
        raise InputError(f"--data-dir: there is no folder {options.data_dir}. Check the path.")
    return expanded(given).resolve() if given else None


def _seeds(node: Node) -> list[int]:
    if isinstance(node.value, str) and "," not in node.value:
        if not 1 <= (count := scalars.whole(node, "seeds")) <= MAX_RUNS:
            raise node.error(f'seeds is a count from 1 to {MAX_RUNS:,}, not {count}. To name one seed, write "7,".')
        return list(range(count))
    seeds = [scalars.whole(item, "a seed") for item in node.listed()]
    if not seeds or len(set(seeds)) < len(seeds) or not all(0 <= seed <= MAX_SEED for seed in seeds):
        raise node.error(f"seeds must be a count, or different numbers from 0 to {MAX_SEED:,}, as in 7,8,9.")
    return seeds


def _of_scale(scale: str) -> Layer:
    path = shipped.scales()[scale]
    return read_layer(read_document(path, f"scales/{path.name}"), "a scale")


def _at_scale(scales: Node | None, scale: str, changes: Changes) -> tuple[Layer, Changes]:
    """The shared settings and the arms at that scale. The other scales are read too, to find their mistakes."""
    found = {}
    for name, node in (scales.fields("scales", shipped.scales()) if scales else {}).items():
        entries = node.mapping(name)
        patches = entries.pop("arms", None)
        found[name] = read_layer(replace(node, value=entries), name), patched(changes, patches) if patches else changes
    return found.get(scale, ({}, changes))


def _flag_layers(flag: str, given: Sequence[str] | Mapping[str, Any], prefix: str) -> list[Layer]:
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


def _spelt(given: Sequence[str] | Mapping[str, Any]) -> list[str]:
    if isinstance(given, Mapping):
        return [f"{key}={value}" for key, value in given.items()]
    return [given] if isinstance(given, str) else list(given)


def _arms(
    changes: Changes, baselines: Collection[str], shared: list[Layer], flags: list[Layer], data_dir: Path | None
) -> dict[str, Arm]:
    """`shared` starts with the scale."""

    @cache
    def stacked(is_baseline: bool, is_released: bool) -> Layer:
        layers = [pretrained.suited(shared[0]), *shared[1:]] if is_released else pretrained.unnamed(shared)
        return stack({}, *(_with_a_budget_of_its_own(layers) if is_baseline else layers))

    arms = {}
    task_lists: dict[int, list[Task]] = {}
    by_name: dict[str, Task] = {}
    for name, own in changes.items():
        layers = [*shared, *flags, *own]
        node = [layer["tasks"] for layer in layers if "tasks" in layer][-1].node
        if id(node) not in task_lists:
            task_lists[id(node)] = read_tasks(node, data_dir)
            for task in task_lists[id(node)]:
                _check_comparable(task, by_name.setdefault(task.name, task))
        is_released = pretrained.is_named(layers)
        below, overrides = stacked(name in baselines, is_released), flags if is_released else pretrained.unnamed(flags)
        if name in baselines:
            overrides, own = _with_a_budget_of_its_own(overrides), _with_a_budget_of_its_own(own)
        arms[name] = Arm(name, task_lists[id(node)], below, overrides, own, {})
    return arms


def _with_a_budget_of_its_own(layers: list[Layer]) -> list[Layer]:
    """So that `flops: baseline` can be said once, for all arms."""
    return [
        {key: kept for key, kept in layer.items() if not (key.endswith(".flops") and kept.value == AS_BASELINE)}
        for layer in layers
    ]


def _check_comparable(task: Task, namesake: Task) -> None:
    if task.metrics[0] != namesake.metrics[0]:
        raise task.node.error(
            f"its first metric differs from that at {namesake.node.place}, but the two share a column. "
            "Give both the same first metric, or different names."
        )


def _chosen(arms: dict[str, Arm], wanted: str | Sequence[str] | None, axes: Axes, named: list[str]) -> list[str]:
    if wanted is None:
        return list(arms)
    known = dict.fromkeys([*named, *arms])
    node = from_python([wanted] if isinstance(wanted, str) and wanted in known else wanted, "--arms")
    typed = [item.choice("arm", known) for item in node.listed()]
    names = {arm for name in typed for arm in ([name] if name in arms else axes.on_rungs(name))}
    if not names:
        raise node.error("no arm is named. List some, as in --arms a,b.")
    return [name for name in arms if name in names]

"""An experiment file and the command line's options, validated together."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmark.data.files import expanded
from benchmark.errors import InputError
from benchmark.experiment import scalars, shipped, unheeded
from benchmark.experiment.arms import MAX_RUNS, Arm, read_changes
from benchmark.experiment.document import Node, from_python, parse, read_document
from benchmark.experiment.layering import stack, together
from benchmark.experiment.schema import KEYS, TOP_KEYS, Layer, read_layer
from benchmark.experiment.tasks import Task, read_tasks
from benchmark.experiment.tuning import Tuning, read_tuning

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
    warnings: list[str] = field(default_factory=list)

    @property
    def split(self) -> str:
        return self.arms[0].settings.evaluate.split

    @property
    def label(self) -> str:
        """Its name in MLflow and Optuna, and its folder among the reports."""
        return f"{self.name}/{self.scale}" + "/test" * (self.split == "test")


def load_experiment(source: Source, options: Options) -> Experiment:
    name, root = _document(source)
    given = _top_level(root)
    for key in ("scale", "seeds"):
        if getattr(options, key) is not None:
            given[key] = from_python(getattr(options, key), f"--{key}")
    scale = _scale(given["scale"]) if "scale" in given else "demo"
    seeds = _seeds(given["seeds"]) if "seeds" in given else [0, 1, 2]
    changes = read_changes(given.get("grid"), given.get("arms"))
    if not changes:
        raise root.error('there are no arms. Add "arms:", with a name and the settings that differ for each.')
    if (runs := len(changes) * len(seeds)) > MAX_RUNS:
        raise root.error(f"{runs:,} runs are more than the limit of {MAX_RUNS:,}. Use fewer arms or seeds.")

    data_dir = _data_dir(options)
    set_layers = together(_flag_layers("--set", options.set, ""))
    overrides = [*set_layers, *_flag_layers("--slurm", options.slurm, "slurm.")]
    if options.split is not None:
        overrides.append(read_layer(from_python({"evaluate.split": options.split}, "--split"), "--split"))
    of_scale, of_file, of_file_at_scale = _shared(given, scale)
    arms = _arms(changes, stack({}, of_scale, of_file, of_file_at_scale), overrides, data_dir)
    tuning = read_tuning(given["tune"], seeds) if "tune" in given else None
    for arm in arms.values():
        _ = arm.settings, [arm.settings_for(task) for task in arm.tasks]
        if tuning:
            tuning.check(arm)

    first = _baseline(root, given, arms)
    chosen = _chosen(arms, options.arms)
    running = [arms[arm] for arm in chosen]
    baseline = first if first in chosen else chosen[0]
    if options.baseline is not None:
        baseline = from_python(options.baseline, "--baseline").choice("arm", chosen)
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
        warnings=[
            *unheeded.beaten(set_layers, running, tuning.space if tuning else ()),
            *unheeded.dropped([of_file, of_file_at_scale], running),
            *unheeded.inert([of_file_at_scale, *set_layers], list(arms.values())),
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


def _scale(node: Node) -> str:
    available = shipped.scales()
    if (name := node.name("scale").lower()) in shipped.SCALE_NAMES and name not in available:
        raise node.error(
            f'this version does not ship the scale "{name}". Use {" or ".join(available)}, and give your own sizes '
            'under "settings:".'
        )
    return node.choice("scale", available)


def _baseline(root: Node, given: dict[str, Node], arms: dict[str, Arm]) -> str:
    # A grid's level can be named null.
    typed = root.mapping("an experiment").get("baseline")
    node = typed if typed and typed.is_null and typed.value in arms else given.get("baseline")
    return node.choice("baseline arm", arms) if node else next(iter(arms))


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


def _shared(given: dict[str, Node], scale: str) -> tuple[Layer, Layer, Layer]:
    path = shipped.scales()[scale]
    known = dict.fromkeys([*shipped.SCALE_NAMES, *shipped.scales()])
    at_scales = given["scales"].fields("scales", known) if "scales" in given else {}
    return (
        read_layer(read_document(path, f"scales/{path.name}"), "a scale"),
        read_layer(given["settings"], "settings") if "settings" in given else {},
        {name: read_layer(node, name) for name, node in at_scales.items()}.get(scale, {}),
    )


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
    changes: dict[str, list[Layer]], shared: Layer, overrides: list[Layer], data_dir: Path | None
) -> dict[str, Arm]:
    arms = {}
    task_lists: dict[int, list[Task]] = {}
    by_name: dict[str, Task] = {}
    for name, own in changes.items():
        node = [layer["tasks"] for layer in (shared, *overrides, *own) if "tasks" in layer][-1].node
        if id(node) not in task_lists:
            task_lists[id(node)] = read_tasks(node, data_dir)
            for task in task_lists[id(node)]:
                _check_comparable(task, by_name.setdefault(task.name, task))
        arms[name] = Arm(name, task_lists[id(node)], shared, overrides, own, {})
    return arms


def _check_comparable(task: Task, namesake: Task) -> None:
    if task.metrics[0] != namesake.metrics[0]:
        raise task.node.error(
            f"its first metric differs from that at {namesake.node.place}, but the two share a column. "
            "Give both the same first metric, or different names."
        )


def _chosen(arms: dict[str, Arm], wanted: str | Sequence[str] | None) -> list[str]:
    if wanted is None:
        return list(arms)
    node = from_python([wanted] if isinstance(wanted, str) and wanted in arms else wanted, "--arms")
    names = {item.choice("arm", arms) for item in node.listed()}
    if not names:
        raise node.error("no arm is named. List some, as in --arms a,b.")
    return [name for name in arms if name in names]

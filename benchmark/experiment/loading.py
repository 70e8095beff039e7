"""An experiment file and the command line's options, validated together."""

import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmark.data.pretrained_model import PretrainedModel
from benchmark.data.readers.files import content_hash, find_data_dir
from benchmark.errors import InputError
from benchmark.experiment import shipped, warnings
from benchmark.experiment.arms import Arm, check_writable
from benchmark.experiment.extends import File, inherited, last_word, read_files
from benchmark.experiment.grid import ArmGrid, Changes, on_ladder, read_ladder
from benchmark.experiment.paper import PaperTable, Quoted, read_paper_table, read_quoted
from benchmark.experiment.script import refuse_model_settings, refuse_unused_params
from benchmark.experiment.tuning import Tuning, read_tuning
from benchmark.settings import pretrained
from benchmark.settings.document import (
    MAX_RUNS,
    Node,
    from_python,
    parse,
    read_boolean,
    read_document,
    read_integer,
    read_number,
)
from benchmark.settings.keys import Layer, read_layer
from benchmark.settings.layers import stack, together
from benchmark.settings.plugins import plugins_named_in
from benchmark.settings.script import OF_A_SCRIPT
from benchmark.settings.sections import AS_BASELINE
from benchmark.stats.axes import Axes
from benchmark.stats.looks import Looks
from benchmark.tasks.reading import read_tasks
from benchmark.tasks.task import Task


@dataclass(frozen=True)
class Options:
    scale: str | None = None
    seeds: int | str | Sequence[int] | None = None
    max_seeds: int | str | None = None
    margin: Sequence[str] | Mapping[str, float] = ()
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


Source = str | os.PathLike[str] | Mapping[str, Any]

MAX_SEED = 2**31 - 1
USUAL_COSTS = ("parameters", "flops")
COSTS = (*USUAL_COSTS, "target_length", "step_time")
_FIXED_BUDGETS = ("smoke", "paper")
"""Scales whose budgets are their point, and so hold for a pretrained model on any task."""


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
    of_scale: Layer
    """The scale's settings."""
    extended: Sequence[tuple[str, str]] = ()
    """The name and hash of each file that it builds on. Taken now, since a file can change during a long run."""
    is_private: bool = False
    costs: Sequence[str] = USUAL_COSTS
    paper: PaperTable | None = None
    quoted: Quoted | None = None
    looks: Looks | None = None
    """With `max_seeds`. Then `seeds` are those of the first look."""
    stated_margins: Mapping[str, float] = field(default_factory=dict)
    """By task, those of --margin."""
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

    @property
    def runs_script(self) -> bool:
        return self.arms[0].script is not None

    def require_model(self, what: str) -> None:
        if self.runs_script:
            raise InputError(f"{what} is for our own models, and {self.source} runs a script. `show` has its runs.")

    @property
    def margins(self) -> dict[str, float]:
        written = {task.name: task.margin for arm in self.arms for task in arm.tasks if task.margin}
        return written | dict(self.stated_margins)

    @property
    def deciding_baseline(self) -> str:
        """What rounds of seeds compare with. --baseline changes a report, and not which runs there are."""
        return (self.all_arms[0] if self.all_arms[0] in self.arms else self.arms[0]).name

    def baseline_of(self, arm: Arm) -> Arm:
        return self._by_name[self.axes.baseline_of(arm.name, self.baseline)]

    def written_baseline(self, arm: Arm) -> Arm:
        """The arm's baseline in the file, whatever --arms and --baseline say."""
        return self._by_name[self.axes.root_of(arm.name, self.all_arms[0].name)]

    @cached_property
    def _by_name(self) -> dict[str, Arm]:
        return {arm.name: arm for arm in self.all_arms}


def load_experiment(source: Source, options: Options) -> Experiment:
    name, files = _files(source)
    with plugins_named_in((file.root for file in files), options.set):
        return _experiment(source, name, files, options)


def _experiment(source: Source, name: str, files: list[File], options: Options) -> Experiment:
    root = files[-1].root
    given = {key: node for file in files for key, node in file.given.items() if last_word(files, key) is file}
    for key in ("scale", "seeds", "max_seeds"):
        if getattr(options, key) is not None:
            given[key] = from_python(getattr(options, key), f"--{key.replace('_', '-')}")
    scale = given["scale"].choice("scale", shipped.scales()) if "scale" in given else "demo"
    seeds = _seeds(given["seeds"]) if "seeds" in given else [0, 1, 2]
    is_overruled = options.seeds is not None and options.max_seeds is None
    looks = _looks(given["max_seeds"], seeds, is_overruled) if "max_seeds" in given else None
    seeds, all_seeds = (list(looks.seeds[: looks.counts[0]]), list(looks.seeds)) if looks else (seeds, seeds)
    arm_grids, written = _at_scale(files, scale)
    changes, axes, top_rung = _changes(files, given, arm_grids[files[-1]], len(all_seeds))
    named = list(arm_grids[files[-1]].patches)

    data_dir = find_data_dir(options.data_dir)
    set_layers = together(flag_layers("--set", options.set, ""))
    overrides = [*set_layers, *flag_layers("--slurm", options.slurm, "slurm.")]
    if options.split is not None:
        overrides.append(read_layer(from_python({"evaluate.split": options.split}, "--split"), "--split"))
    with inherited(files, "baseline"):
        first = _baseline(last_word(files, "baseline"), changes, axes, named, "compare_within" in given)
    for needed in (axes.baseline_of, axes.root_of):
        if missing := sorted({needed(arm, first) for arm in changes} - changes.keys()):
            drop = last_word(files, "drop").given["drop"]
            raise drop.error(f'other arms are compared with "{missing[0]}". Keep it, or name another baseline.')
    tuning = read_tuning(given["tune"], all_seeds) if "tune" in given else None
    layers = [*written, *overrides, *(layer for own in changes.values() for layer in own)]
    if any(key.startswith(OF_A_SCRIPT) for layer in layers for key in layer):
        refuse_model_settings(layers)
        of_scale, arms = {}, _script_arms(changes, written, overrides, tuning, root)
    else:
        of_scale, baselines = _of_scale(scale), {axes.root_of(arm, first) for arm in changes}
        arms = _arms(changes, baselines, _Shared(scale, of_scale, written), overrides, tuning, data_dir)
    for arm in arms.values():
        _ = arm.settings, [arm.settings_for(task) for task in arm.tasks]
        if not arm.script:
            check_writable(arm)
        if tuning:
            tuning.check(arm)

    chosen = _chosen(arms, options.arms, axes, named)
    if first in chosen and options.baseline is None:
        for row in (row for row in chosen if axes.previous.get(row, row) not in chosen):
            raise InputError(f'--arms: "{row}" is compared with the row before it. Add "{axes.previous[row]}".')
    running = [arms[arm] for arm in chosen]
    baseline = first if first in chosen else chosen[0]
    if options.baseline is not None:
        running_names = [name for name in named if axes.has_ladder and set(axes.on_rungs(name)) & set(chosen)]
        baseline = from_python(options.baseline, "--baseline").choice("arm", [*chosen, *running_names])
        baseline = baseline if baseline in arms else next(arm for arm in axes.on_rungs(baseline) if arm in chosen)
    tasks = dict.fromkeys(task.name for arm in arms.values() for task in arm.tasks)
    warnings.check_task_names([*written, *set_layers, *(layer for own in changes.values() for layer in own)], tasks)
    quoted = _quoted(files, arm_grids, tasks, top_rung)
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
        overridden=spelt_flags(options.set),
        axes=axes,
        source="EXPERIMENT" if isinstance(source, Mapping) else Path(source).name,
        folder=root.folder,
        of_scale=of_scale,
        extended=[(file.name, content_hash(file.path)) for file in files[-2::-1] if file.path],
        is_private="private" in given and read_boolean(given["private"], "private"),
        costs=[*dict.fromkeys(given["costs"].choices("cost", COSTS))] if "costs" in given else USUAL_COSTS,
        paper=_paper(files, arm_grids, top_rung),
        quoted=quoted,
        looks=looks,
        stated_margins=read_margins(options.margin, tasks),
        only_scores=options.split is not None and running[0].settings.evaluate.split == "test",
        warnings=[
            *warnings.beaten(set_layers, running, tuning.space if tuning else ()),
            *warnings.dropped(written, running),
            # A file's own `settings` count too where it extends another, since that one may have turned a stage off.
            *warnings.inert([*written[-2 if len(files) > 1 else -1 :], *set_layers], list(arms.values())),
            *(quoted.warnings if quoted else ()),
        ],
    )


def _files(source: Source) -> tuple[str, list[File]]:
    if isinstance(source, Mapping):
        files = read_files(source)
        name = re.sub(r"\W+", "_", str(source.get("title") or "").lower())[:60].strip("_")
        return name or "experiment", files
    path = shipped.locate(os.fspath(source))
    return path.stem.strip(".") or "experiment", read_files(path)


def _at_scale(files: list[File], scale: str) -> tuple[dict[File, ArmGrid], list[Layer]]:
    """The arms as each file leaves them, and two layers of shared settings for each: for all scales, and for this."""
    arm_grid, arm_grids, layers = ArmGrid(), {}, []
    for file in files:
        given = file.given
        if "drop" in given:
            arm_grid = arm_grid.without(given["drop"])
        if "grid" in given or "grid" in file.nulls:
            arm_grid = arm_grid.on_grid(given.get("grid"))
        if "components" in given or "design" in given or "components" in file.nulls:
            arm_grid = arm_grid.of_components(*_components(files[: files.index(file) + 1]))
        if "arms" in given:
            arm_grid = arm_grid.with_arms(given["arms"])
        shared = read_layer(given["settings"], "settings") if "settings" in given else {}
        # The other scales are read too, to find their mistakes.
        scales = given["scales"].fields("scales", shipped.scales()) if "scales" in given else {}
        found = {name: _scale_entry(node, name, arm_grid) for name, node in scales.items()}
        at_scale, arm_grid = found.get(scale, ({}, arm_grid))
        layers += [shared, at_scale]
        arm_grids[file] = arm_grid
    return arm_grids, layers


def _components(files: list[File]) -> tuple[Node | None, Node | None]:
    """A file may give another design to the components that it inherits."""
    components, design = (last_word(files, key).given.get(key) for key in ("components", "design"))
    if design and not components and "design" in files[-1].given:
        raise design.error('design needs "components:", each a name with the settings that switch it on.')
    return components, design


def _scale_entry(node: Node, name: str, arm_grid: ArmGrid) -> tuple[Layer, ArmGrid]:
    entries = node.mapping(name)
    patches = entries.pop("arms", None)
    return read_layer(replace(node, value=entries), name), arm_grid.patched(patches) if patches else arm_grid


def _changes(files: list[File], given: dict[str, Node], arm_grid: ArmGrid, seeds: int) -> tuple[Changes, Axes, str]:
    """Also what starts the names of the top rung's arms."""
    root = files[-1].root
    if not arm_grid.patches:
        raise root.error('there are no arms. Add "arms:", with a name and the settings that differ for each.')
    ladder = read_ladder(given["ladder"]) if "ladder" in given else None
    if (runs := len(arm_grid.patches) * (len(ladder.rungs) if ladder else 1) * seeds) > MAX_RUNS:
        raise root.error(f"{runs:,} runs are more than the limit of {MAX_RUNS:,}. Use fewer arms or seeds.")
    with inherited(files, "compare_within"):
        axes = arm_grid.placed(given.get("compare_within"))
    if not ladder:
        return arm_grid.changes(), axes, ""
    return *on_ladder(ladder, arm_grid.changes(), axes), next(reversed(ladder.rungs)) + "/"


def _baseline(file: File, arms: Collection[str], axes: Axes, named: list[str], must_be_cell: bool) -> str:
    """`named` has the arms' names without their rungs."""
    # A grid's level can be named null.
    null = file.nulls.get("baseline")
    node = null if null and null.value in named else file.given.get("baseline")
    name = node.choice("baseline arm", dict.fromkeys([*named, *arms])) if node else next(iter(arms))
    name = name if name in arms else axes.on_rungs(name)[0]
    if node and must_be_cell and len(axes.levels[name]) < len(axes.names):
        raise node.error("with compare_within, the baseline must be a cell of the grid. Name one.")
    return name


def _paper(files: list[File], arm_grids: dict[File, ArmGrid], rung: str) -> PaperTable | None:
    if "paper" not in (file := last_word(files, "paper")).given:
        return None
    table = read_paper_table(file.given["paper"], arm_grids[file].patches, rung)
    return replace(table, rows=_still_true(table.rows, arm_grids[file], arm_grids[files[-1]], rung))


def _quoted(files: list[File], arm_grids: dict[File, ArmGrid], tasks: Collection[str], rung: str) -> Quoted | None:
    if "quoted" not in (file := last_word(files, "quoted")).given:
        return None
    quoted = read_quoted(file.given["quoted"], arm_grids[file].patches, tasks, rung)
    figures = {
        heading: kept
        for heading, column in quoted.figures.items()
        if (kept := _still_true(column, arm_grids[file], arm_grids[files[-1]], rung))
    }
    return replace(quoted, figures=figures) if figures else None


def _still_true(by_arm: dict[str, Any], then: ArmGrid, now: ArmGrid, rung: str) -> dict[str, Any]:
    """A published figure does not describe an arm that a later file has changed."""
    unchanged = now.unchanged_since(then)
    return {arm: value for arm, value in by_arm.items() if arm.removeprefix(rung) in unchanged}


def _seeds(node: Node) -> list[int]:
    if isinstance(node.value, str) and "," not in node.value:
        if not 1 <= (count := read_integer(node, "seeds")) <= MAX_RUNS:
            raise node.error(f'seeds is a count from 1 to {MAX_RUNS:,}, not {count}. To name one seed, write "7,".')
        return list(range(count))
    seeds = [read_integer(item, "a seed") for item in node.listed()]
    if not seeds or len(set(seeds)) < len(seeds) or not all(0 <= seed <= MAX_SEED for seed in seeds):
        raise node.error(f"seeds must be a count, or different numbers from 0 to {MAX_SEED:,}, as in 7,8,9.")
    return seeds


def _looks(node: Node, seeds: list[int], is_overruled: bool) -> Looks | None:
    """A --seeds above the file's max_seeds runs just those."""
    most = read_integer(node, "max_seeds")
    if most > MAX_RUNS or (most < len(seeds) and not is_overruled):
        raise node.error(f"max_seeds is a count from {len(seeds):,}, the number of seeds, to {MAX_RUNS:,}, not {most}.")
    if most <= len(seeds):
        return None
    if max((looks := Looks.planned(seeds, most)).seeds) > MAX_SEED:
        raise node.error(
            f"further seeds count up from {seeds[0]}, and would pass {MAX_SEED:,}. Start from a lower one."
        )
    return looks


def read_margins(given: Sequence[str] | Mapping[str, float], tasks: Collection[str]) -> dict[str, float]:
    """Of --margin."""
    margins = {}
    for text in spelt_flags(given):
        task, _, size = text.rpartition("=")
        if not task or (margin := read_number(from_python(size, f"--margin {text}"), "a margin")) <= 0:
            raise InputError(f"--margin {text}: write a task and a size above 0, as in sst2=0.5.")
        margins[from_python(task, "--margin").choice("task", tasks)] = margin
    return margins


def _of_scale(scale: str) -> Layer:
    path = shipped.scales()[scale]
    return read_layer(read_document(path, f"scales/{path.name}"), "a scale")


class _Shared(NamedTuple):
    scale: str
    of_scale: Layer
    written: list[Layer]

    def layers(self, model: PretrainedModel | None, pretrains: bool, tasks: Sequence[Task]) -> list[Layer]:
        if not model:
            return pretrained.unnamed([self.of_scale, *self.written])
        own = [task.name for task in tasks if not (task.entry or task.members or self.scale in _FIXED_BUDGETS)]
        budgets = pretrained.budgets(self.of_scale, own, len(own) == len(tasks))
        return [pretrained.suited(self.of_scale, model, pretrains), budgets, *self.written]


def _arms(
    changes: Changes,
    baselines: Collection[str],
    shared: _Shared,
    flags: list[Layer],
    tuning: Tuning | None,
    data_dir: Path | None,
) -> dict[str, Arm]:
    @cache
    def stacked(
        is_baseline: bool, model: PretrainedModel | None, pretrains: bool, tasks: tuple[Task, ...], task: str | None
    ) -> Layer:
        layers = shared.layers(model, pretrains, tasks)
        return stack({}, *(_with_a_budget_of_its_own(layers) if is_baseline else layers), task=task)

    arms = {}
    task_lists: dict[int, list[Task]] = {}
    by_name: dict[str, Task] = {}
    directions: dict[str, bool] = {}
    for name, own in changes.items():
        layers = [shared.of_scale, *shared.written, *flags, *own]
        node = [layer["tasks"] for layer in layers if "tasks" in layer][-1].node
        if id(node) not in task_lists:
            task_lists[id(node)] = read_tasks(node, data_dir)
            for task in task_lists[id(node)]:
                _check_comparable(task, by_name.setdefault(task.name, task))
                _check_directions(task, directions)
        model = pretrained.named(layers)
        pretrains = not model or pretrained.asks_for_pretraining([*layers[1:], tuning.middle() if tuning else {}])
        below = partial(stacked, name in baselines, model, pretrains, tuple(task_lists[id(node)]))
        overrides = flags if model else pretrained.unnamed(flags)
        if name in baselines:
            overrides, own = _with_a_budget_of_its_own(overrides), _with_a_budget_of_its_own(own)
        arms[name] = Arm(name, task_lists[id(node)], below, overrides, own, {})
    return arms


def _script_arms(
    changes: Changes, shared: list[Layer], flags: list[Layer], tuning: Tuning | None, root: Node
) -> dict[str, Arm]:
    """No scale applies. A param that is searched needs no value of its own."""
    shared = [tuning.middle() if tuning else {}, *shared]
    flags = [
        {key: own._replace(node=replace(own.node, folder=root.folder)) for key, own in layer.items()} for layer in flags
    ]
    below, arms, scripts, tasks = stack({}, *shared), {}, [], dict[str, Task]()
    for name, own in changes.items():
        arm = Arm(name, [], lambda _: below, flags, own, {})
        if not (script := arm.script):
            raise root.error(
                f'"{name}" has no script.command, and the file has params or a script. All arms run one, or none.'
            )
        for task in script.tasks():
            if tasks.setdefault(task.name, task).stated_lower != task.stated_lower:
                raise script.node.error(f'{task.name} goes one way for "{name}", and the other for another arm.')
            arm.tasks.append(task)
        arms[name] = arm
        scripts.append((own, script))
    refuse_unused_params([*shared, *flags], scripts)
    return arms


def _with_a_budget_of_its_own(layers: list[Layer]) -> list[Layer]:
    """So that `flops: baseline` can be said once, for all arms."""
    return [
        {key: kept for key, kept in layer.items() if not (key.endswith(".flops") and kept.value == AS_BASELINE)}
        for layer in layers
    ]


def _check_directions(task: Task, directions: dict[str, bool]) -> None:
    """A report knows a metric by its name."""
    for name in task.own_metrics:
        if directions.setdefault(name, task.is_lower_better(name)) != task.is_lower_better(name):
            raise task.node.error(f"{name} goes the other way in another task. Give each direction a class of its own.")


def _check_comparable(task: Task, namesake: Task) -> None:
    first = task.metrics[0]
    if first != namesake.metrics[0] or task.own_metrics.get(first) != namesake.own_metrics.get(first):
        raise task.node.error(
            f"its first metric differs from that at {namesake.node.place}, but the two share a column. "
            "Give both the same first metric, or different names."
        )


def _chosen(arms: dict[str, Arm], wanted: str | Sequence[str] | None, axes: Axes, named: list[str]) -> list[str]:
    if wanted is None:
        return list(arms)
    node = from_python(wanted, "--arms")
    typed = node.choices("arm", dict.fromkeys([*named, *arms]))
    names = {arm for name in typed for arm in ([name] if name in arms else axes.on_rungs(name))}
    if not names:
        raise node.error("no arm is named. List some, as in --arms a,b.")
    return [name for name in arms if name in names]

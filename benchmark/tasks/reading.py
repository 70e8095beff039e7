"""The `tasks` setting: names from the catalogue, and tasks written out in the file."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from benchmark.data.catalogue.origins import SPLITS
from benchmark.data.catalogue.tasks import BENCHMARKS, TASKS, CatalogueTask
from benchmark.data.entities import OUTSIDE, TAG, TYPE_NAME
from benchmark.data.readers.columns import positions_of
from benchmark.data.readers.files import Files, find_files
from benchmark.data.readers.hub import hub_split
from benchmark.data.readers.records import Naming
from benchmark.data.spelling import as_number, caseless_class_of
from benchmark.errors import InputError
from benchmark.metrics import LIKELIHOOD_METRICS, METRICS, NEED_CHOICES, NEED_LABELS, NEED_NUMBERS
from benchmark.metrics.task_scores import AVERAGE, LIKELIHOOD
from benchmark.settings.document import Node, from_python, read_boolean, read_number
from benchmark.settings.keys import Layer, check_for_a_task, read_layer
from benchmark.settings.plugins import PLUGIN, load_plugin
from benchmark.settings.sections import require_encoding
from benchmark.tasks import templates
from benchmark.tasks.choices import READINGS
from benchmark.tasks.preprocessors import PROMPT, REPLY
from benchmark.tasks.task import PromptOptions, Task
from lightning_modules.config.checks import SettingError
from lightning_modules.config.plugins import Plugin

TASK_KEYS = (
    *("name", *SPLITS, "input", "target", "labels", "metrics", "group", "margin", "encoding", "settings"),
    *("entities", "extractive", "phrasings", "rationale", "family", "corpus", "text", "choices", "target_is"),
    *("messages", "columns", "no_answer", "answer_after"),
)
_OF_MESSAGES = {"input": f"{{{PROMPT}}}", "target": f"{{{REPLY}}}"}
_NOT_BESIDE = {
    "messages": ("input", "target", "phrasings", "rationale", "entities", "extractive", "choices", "no_answer"),
    "entities": ("target", "labels", "choices", "no_answer", "answer_after"),
    "choices": ("labels", "extractive", "rationale", "no_answer"),
    "no_answer": ("extractive",),
}
"""Keys that make a kind of task, and those that it does not take. No message may advise adding one of these."""
_COLUMN = re.compile(r'\{[^{}"\s][^{}"]*\}')  # with quotes inside, it is JSON
_OF_ENTITIES = {"input": "{text}", "target": "{entities}", "metrics": ["entity_f1"]}
_CORPUS_KEYS = ("name", "corpus", "text", "encoding", "metrics", "margin", "settings")
_CHOICE_METRICS = ("accuracy", *NEED_CHOICES)
_BENCHMARK_KEYS = ("name", "margin", "settings")


def read_tasks(node: Node, data_dir: Path | None) -> list[Task]:
    tasks: dict[str, Task] = {}
    for item in node.listed():
        task = _read_task(item, data_dir)
        if tasks.setdefault(task.name, task) is not task:
            raise item.error(f'the task "{task.name}" is listed twice. Remove or rename one.')
    if not tasks:
        raise node.error("tasks is empty. List at least one; the list command shows the catalogue.")
    return list(tasks.values())


def _read_task(node: Node, data_dir: Path | None) -> Task:
    given = {"name": node} if isinstance(node.value, str) else node.fields("a task", TASK_KEYS)
    if "name" not in given:
        raise node.error('a task needs a name. Add "name:".')
    if "corpus" in given:
        return _of_corpus(given, node)
    if "text" in given:
        raise given["text"].error('text names the column of a corpus. Add "corpus:", or write it as input.')
    own_files = bool(given.keys() & set(SPLITS))
    known = [*TASKS, *BENCHMARKS]
    name = given["name"].name("name") if own_files else given["name"].choice("task", known)
    node = node.owned_by(f'task "{name}"')
    given = {key: value.owned_by(node.owner) for key, value in given.items()}
    if own_files:
        return _leaf(name, given, node, None, None)
    if name in BENCHMARKS:
        return _benchmark(name, given, node, data_dir)
    return _leaf(name, given, node, TASKS[name], data_dir)


def _of_corpus(given: dict[str, Node], node: Node) -> Task:
    name = given["name"].name("name")
    node = node.owned_by(f'task "{name}"')
    for key in [key for key in given if key not in _CORPUS_KEYS]:
        raise given[key].error(f'a corpus as a task takes only {", ".join(_CORPUS_KEYS)}. Remove "{key}".')
    metrics = tuple(given["metrics"].choices("metric of a corpus", LIKELIHOOD_METRICS)) if "metrics" in given else ()
    return Task(
        name=name,
        node=node,
        metrics=metrics or (LIKELIHOOD,),
        margin=_margin(given["margin"]) if "margin" in given else None,
        settings=_settings(given["settings"]) if "settings" in given else {},
        encoding=_encoding(given["encoding"]) if "encoding" in given else "utf-8",
        corpus=given["corpus"].owned_by(node.owner),
        column=given["text"].text("text") if "text" in given else "text",
    )


def _benchmark(name: str, given: dict[str, Node], node: Node, data_dir: Path | None) -> Task:
    for key in [key for key in given if key not in _BENCHMARK_KEYS]:
        raise given[key].error(
            f'a benchmark takes only {", ".join(_BENCHMARK_KEYS)}. Remove "{key}", or list the members as tasks '
            f"of their own: {', '.join(BENCHMARKS[name])}."
        )
    shared = {key: value for key, value in given.items() if key == "settings"}
    members = tuple(
        _leaf(member, shared, node.owned_by(f'{node.owner}, member "{member}"'), TASKS[member], data_dir)
        for member in BENCHMARKS[name]
    )
    margin = _margin(given["margin"]) if "margin" in given else None
    return Task(name, node, (AVERAGE,), margin, members[0].settings, members)


def _leaf(name: str, given: dict[str, Node], node: Node, entry: CatalogueTask | None, data_dir: Path | None) -> Task:
    def completed(defaults: Mapping[str, object]) -> dict[str, Node]:
        return from_python(defaults, node.place).owned_by(node.owner).fields("a task", TASK_KEYS) | given

    written, given = given, completed(entry.definition if entry else {})
    _check_one_kind(given, written)
    given = completed(_OF_ENTITIES if "entities" in given else _OF_MESSAGES if "messages" in given else {})
    if "input" not in given and "phrasings" in given and given["phrasings"].items():
        given["input"] = given["phrasings"].items()[0]
    choices = _choices(given)
    labels = _labels(given) if "labels" in given else None
    targets = given["target"].items() if "target" in given and isinstance(given["target"].value, list) else []
    if targets:
        given["target"] = targets[0]
    usual = _CHOICE_METRICS if choices else ("accuracy" if labels else "chrf",)
    metrics = _metrics(given, labels) if "metrics" in given else dict.fromkeys(usual)
    task = Task(
        name=name,
        node=node,
        input=_template(given, "input", node),
        target=_template(given, "target", node),
        labels=labels,
        group=given["group"].text("group") if "group" in given else None,
        metrics=tuple(metrics),
        own_metrics={name: plugin for name, plugin in metrics.items() if plugin},
        other_targets=tuple(_template({"target": other}, "target", node) for other in targets[1:]),
        choices=choices,
        target_is=given["target_is"].choice("target_is", READINGS) if "target_is" in given else None,
        margin=_margin(given["margin"]) if "margin" in given else None,
        encoding=_encoding(given["encoding"]) if "encoding" in given else "utf-8",
        settings=_settings(given["settings"]) if "settings" in given else {},
        entry=entry,
        data_dir=data_dir,
        entities=_entities(given["entities"]) if "entities" in given else None,
        extractive="extractive" in given and read_boolean(given["extractive"], "extractive"),
        phrasings=_phrasings(given["phrasings"], node) if "phrasings" in given else (),
        rationale=_template(given, "rationale", node) if "rationale" in given else None,
        family=given["family"].name("family").casefold() if "family" in given else None,
        prompt_options=PromptOptions(phrasings=None),
        messages=_column(given["messages"], "messages") if "messages" in given else None,
        no_answer=given["no_answer"].text("no_answer") if "no_answer" in given else None,
        answer_after=given["answer_after"].text("answer_after") if "answer_after" in given else None,
    )
    splits = entry.origin.splits(data_dir, node.message("")) if entry else _own_splits(given, task.columns)
    task = replace(task, splits=_with_naming(splits, given["columns"]) if "columns" in given else splits)
    _check_parallel_columns(task)
    for template in (task.input, *task.phrasings) if task.entities else ():
        if template.split().count("{text}") != 1:
            raise node.error("a task with entities needs {text} once in each input, with nothing but spaces beside it.")
    # The targets of files are read and checked when they are planned.
    has_words = (
        entry and any(files.packaged or files.hub for files in splits.values()) and task.template.preprocessor != "stsb"
    )
    if task.needs_numbers and (any(as_number(label) is None for label in labels) if labels else has_words):
        raise given["metrics"].error("a correlation needs targets that are numbers, not words. Choose another metric.")
    return task


def _check_one_kind(given: dict[str, Node], written: Collection[str]) -> None:
    """What the catalogue gave cannot be removed."""
    for kind in (kind for kind in _NOT_BESIDE if kind in given):
        for key in (key for key in _NOT_BESIDE[kind] if key in given):
            if kind in written and key in written:
                raise given[key].error(f"a task with {kind} takes no {key}. Remove {key}.")
            own, theirs = (kind, key) if kind in written else (key, kind)
            raise given[own].error(
                f"the catalogue's task has {theirs}, and so takes no {own}. Remove {own}, or name files of your own."
            )


def _in_the_way(key: str, given: Collection[str]) -> str | None:
    """The key of this task that would refuse that one."""
    rivals = [*(kind for kind, refused in _NOT_BESIDE.items() if key in refused), *_NOT_BESIDE.get(key, ())]
    return next((rival for rival in rivals if rival in given), None)


def _column(node: Node, key: str) -> str:
    """With or without the braces that a template would have."""
    if isinstance(node.value, dict) and len(node.value) == 1 and next(iter(node.value.values())).is_null:
        return next(iter(node.value))
    name = node.text(key).strip()
    return name[1:-1] if _COLUMN.fullmatch(name) else name


def _own_splits(given: dict[str, Node], columns: list[str]) -> dict[str, Files]:
    splits = {}
    for split in [split for split in SPLITS if split in given]:
        node = given[split]
        named = node.mapping(split) if isinstance(node.value, dict) else {}
        if split == "train" or not named or any(positions_of(key, columns) for key in named):
            splits[split] = _files(node, split, split)
            continue
        for typed, item in named.items():
            key = replace(item, value=typed).name("the name of a set")
            if "/" in key or f"{split}/{key}" in splits:
                raise item.error(f'each set needs a name of its own, without "/". Rename "{key}".')
            splits[f"{split}/{key}"] = _files(item, key, split)
    if list(splits) == ["train"]:
        return {split: replace(splits["train"], carved=split) for split in SPLITS}
    return splits


def _with_naming(splits: dict[str, Files], node: Node) -> dict[str, Files]:
    if any(files.hub or files.packaged or files.columns for files in splits.values()):
        raise node.error(
            "columns is for tables in files of your own, and not for parallel files or the hub. Remove it."
        )
    if isinstance(node.value, dict):
        naming = Naming(renamed=tuple((new, old.text(new)) for new, old in node.mapping("columns").items()))
    else:
        naming = Naming(tuple(item.name("a column") for item in node.listed()))
    if naming == Naming() or len(set(naming.header)) < len(naming.header):
        raise node.error(
            "columns lists a different name for each column of a table without a header, as in [text, label], "
            "or renames some, as in {tags: ner_tags}."
        )
    return {split: replace(files, naming=naming) for split, files in splits.items()}


def _files(node: Node, split: str, on_hub: str) -> Files:
    if isinstance(node.value, str) and node.value.strip().lower().startswith("hf:"):
        return Files((), hub=hub_split(node.value, on_hub, node.message("")))
    if not isinstance(node.value, dict):
        found = [find_files(item.text(split), item.folder, item.message("")) for item in node.items()]
        if not found:
            raise node.error(f"{split} is empty. Name its file.")
        return Files(tuple(dict.fromkeys(path for paths in found for path in paths)))
    by_column = {}
    for column, item in node.mapping(split).items():
        by_column[column], *others = find_files(item.text(column), item.folder, item.message(""))
        if others:
            raise item.error(f'"{item.value}" matches several files. Name one file for each column.')
    return Files(tuple(by_column.values()), columns=tuple(by_column))


def _check_parallel_columns(task: Task) -> None:
    for split, files in task.splits.items():
        for column in task.columns if files.columns is not None else ():
            if column not in (files.columns or ()):
                raise task.node.error(f'{split} names no file for the column "{column}". Add "{column}: FILE" to it.')


def _template(given: dict[str, Node], key: str, task: Node) -> str:
    if key not in given or (isinstance(value := given[key].value, str) and not value.strip()):
        fault = f'{key} is {"empty" if key in given else "missing"}. Give a template of columns, such as "{{text}}".'
        if key == "input":
            fault += " Conversations take messages in place of input and target, and running text is a corpus."
        raise given.get(key, task).error(fault)
    template = given[key].text(key)
    try:
        columns = templates.columns(template)
    except ValueError as error:
        raise given[key].error(f"{key}: {error}") from None
    if not columns:
        example = template if template.isidentifier() else "text"
        raise given[key].error(f'{key} names no column. Put the column in braces, as in "{{{example}}}".')
    return template


def _phrasings(node: Node, task: Node) -> tuple[str, ...]:
    if not isinstance(node.value, list) or not node.value:
        raise node.error("phrasings is a list of templates. For how many to use, set evaluate.phrasings.")
    return tuple(dict.fromkeys(_template({"a phrasing": item}, "a phrasing", task) for item in node.items()))


def _choices(given: dict[str, Node]) -> tuple[str, ...]:
    if "choices" not in given:
        if "target_is" in given:
            advice = "Remove it" if _in_the_way("choices", given) else 'Add "choices:", or remove it'
            raise given["target_is"].error(f"target_is says how a target names a choice. {advice}.")
        return ()
    node = given["choices"]
    if "target" in given and isinstance(given["target"].value, list) and len(given["target"].value) > 1:
        raise given["target"].error("a task with choices has one right answer. Give one target.")
    choices = tuple(item.text("a choice") for item in node.items())
    try:
        columns = [templates.columns(choice) for choice in choices]
    except ValueError as error:
        raise node.error(f"choices: {error}") from None
    is_list_column = len(choices) == 1 and [choices[0].strip()] == [f"{{{column}}}" for column in columns[0]]
    if not is_list_column and (len(set(choices)) < max(2, len(choices)) or not all(map(str.strip, choices))):
        raise node.error(
            'choices must list two or more different templates, as in choices: ["{a}", "{b}"], '
            'or name one column that holds a list, as in choices: "{options}".'
        )
    return choices


def _entities(node: Node) -> tuple[str, ...]:
    types = tuple(item.name("a type of entity") for item in node.listed())
    if len({name.casefold() for name in types}) < max(len(types), 1) or not all(map(TYPE_NAME.fullmatch, types)):
        raise node.error("entities must list different words, as in entities: [person, location].")
    if len(types) > 1 and all(map(TAG.fullmatch, types)):
        raise node.error(f"entities lists the types, without {OUTSIDE}, B- or I-, as in entities: [PER, LOC].")
    return types


def _labels(given: dict[str, Node]) -> tuple[str, ...]:
    node = given["labels"]
    # YAML reads {a} without quotes as a mapping.
    if any(isinstance(item.value, dict) or _COLUMN.search(item.text("a label")) for item in node.items()):
        advice = 'For options that differ by row, write choices in place of labels, as in choices: ["{a}", "{b}"].'
        if _in_the_way("choices", given.keys() - {"labels"}):
            advice = "Write each out, as in labels: [negative, positive]."
        raise node.error(f"labels are the same words for every row, and name no columns. {advice}")
    labels = tuple(item.text("a label").strip() for item in node.items())
    rule = "labels must list two or more different words"
    if len(labels) < 2:
        raise node.error(f"{rule}, as in labels: [negative, positive].")
    classes: dict[str, str] = {}
    for label in labels:
        if (spelt := caseless_class_of(label)) in classes:
            raise node.error(f'{rule}, but "{classes[spelt]}" and "{label}" are one class. List it once.')
        classes[spelt] = label
    return labels


def _metric(node: Node) -> tuple[str, Plugin | None]:
    """A plugin's scores bear the name of its class, in snake case."""
    settings = {key.lower(): item for key, item in node.value.items()} if isinstance(node.value, dict) else {}
    named = settings.pop("name", node)
    if not PLUGIN.fullmatch(named.text("a metric").strip()):
        if settings:
            raise node.error("only a plugin's metric has settings. Write the name alone.")
        return named.choice("metric", METRICS), None
    plugin = load_plugin(named, "metric", settings)
    if (name := re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", plugin.name).lower()) in (*METRICS, AVERAGE):
        raise named.error(f"{name} is one of our own metrics. Give the class another name.")
    return name, plugin


def _metrics(given: dict[str, Node], labels: tuple[str, ...] | None) -> dict[str, Plugin | None]:
    node, has_choices = given["metrics"], "choices" in given

    def lacking(metric: str, key: str, what: str) -> InputError:
        if rival := _in_the_way(key, given):
            return node.error(f"{metric} does not score a task with {rival}. Choose another metric.")
        return node.error(f'{metric} needs {what}. List them in "{key}:".')

    metrics: dict[str, Plugin | None] = {}
    for name, plugin in map(_metric, node.items()):
        if metrics.setdefault(name, plugin) != plugin:
            raise node.error(f"two different metrics would be named {name}. Give each a class of its own.")
    if not metrics:
        raise node.error("metrics is empty. List at least one.")
    for metric in metrics:
        if metric in NEED_CHOICES and not has_choices:
            raise lacking(metric, "choices", "each row's options")
        if has_choices and metric in METRICS and metric not in (fitting := (*_CHOICE_METRICS, *LIKELIHOOD_METRICS)):
            raise node.error(f"{metric} does not score a task with choices. Use one of {', '.join(fitting)}.")
        counts_non_numbers = metric == "invalid_rate" and any(other in NEED_NUMBERS for other in metrics)
        if metric in NEED_LABELS and not labels and not counts_non_numbers:
            raise lacking(metric, "labels", "the task's classes")
        if metric == "f1" and len(labels or ()) != 2:
            raise node.error("f1 is for two labels. Use macro_f1.")
    return metrics


def _margin(node: Node) -> float:
    if (margin := read_number(node, "margin")) <= 0:
        raise node.error(f"margin is {margin}, but must be above 0.")
    return margin


def _encoding(node: Node) -> str:
    encoding = node.name("encoding").lower()
    try:
        require_encoding(encoding)
    except SettingError as error:
        raise node.error(str(error)) from None
    return encoding


def _settings(node: Node) -> Layer:
    check_for_a_task(layer := read_layer(node, "settings"))
    return layer

"""The steps that turn an experiment's files into tokens."""

import json
from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from benchmark.data import reviews
from benchmark.data.corpora import CORPORA
from benchmark.data.files import Files, find_files
from benchmark.data.hub import HubSplit, hub_split
from benchmark.data.origins import Published
from benchmark.data.reading import blamed_on, first_records, records
from benchmark.data.records import file_format
from benchmark.data.released import Released, find_tokenizer_files
from benchmark.data.text_files import read_lines
from benchmark.errors import InputError
from benchmark.experiment.arms import Arm
from benchmark.experiment.layering import build_section
from benchmark.experiment.loading import Experiment
from benchmark.experiment.series import numbered
from benchmark.experiment.settings import CorpusSettings, TokenizerSettings
from benchmark.experiment.step import Recipe, Step, changed_fields
from benchmark.experiment.tasks import Task

_NOT_LEARNT = ("train_on", "separate", "source")


class Described(NamedTuple):
    """Some data, as an id sees it and as a worker finds it."""

    spec: dict[str, Any]
    context: dict[str, Any]
    inputs: dict[str, Step]
    credits: tuple[str, ...] = ()


class NamedCorpus(NamedTuple):
    """A corpus, with the folders that its files are relative to and the places that named them."""

    settings: CorpusSettings
    folder: Path
    place: str
    bad_words: tuple[Path, str] | None


class Preparation:
    """Steps that many arms share are made once."""

    def __init__(self, experiment: Experiment, file_hash: Callable[[Path], str]) -> None:
        self._experiment, self._file_hash = experiment, file_hash
        self._reviews = Step(Recipe("reviews", "extract the reviews", {"sha256": reviews.SHA256}))
        self._hub_steps: dict[str, Step] = {}
        self._wanted: list[str] = []
        self._corpus_data = cache(self._describe_corpus)
        self._split_data = cache(self._describe_split)
        self._tokenizer_step = cache(self._make_tokenizer)
        self._corpus_step = cache(self._make_corpus)
        self._copied_tokenizer = cache(self._copy_tokenizer)
        self._both_tokenizers = cache(_join_tokenizers)
        self._weights_step = cache(self._fetch_weights)
        self.examples = cache(self._make_examples)
        # One tokenizer for all arms, so that an arm which changes the corpus changes nothing else.
        pretraining = [arm for arm in experiment.all_arms if arm.settings.pretrain]
        self._tokenizer_arm = (pretraining or experiment.all_arms)[0]
        self._has_corpus = bool(pretraining) or "pretrain" not in self._tokenizer_arm.before_changes()

    def tokenizer(self, arm: Arm) -> Step:
        settings = arm.settings.tokenizer
        if model := arm.released:
            return self._copied_tokenizer(model.location, model.revision, model.files, model.wrapped)
        if not settings.separate:
            return self._one_tokenizer(arm, settings, None)
        of_source = settings.of_source()
        size = None if of_source.pretrained or of_source.kind == "bytes" else of_source.vocab_size
        source, target = self._one_tokenizer(arm, of_source, "input"), self._one_tokenizer(arm, settings, "target")
        return self._both_tokenizers(source, target, size)

    def _one_tokenizer(self, arm: Arm, settings: TokenizerSettings, side: str | None) -> Step:
        if settings.pretrained:
            key = "tokenizer.source.pretrained" if side == "input" else "tokenizer.pretrained"
            node, name = arm.stacked[key].node, settings.pretrained.strip()
            with blamed_on(node.message(key)):
                files = find_tokenizer_files(name, node.folder)
            return self._copied_tokenizer(str(files[0].parent) if files else name, None, files or ())
        on_corpus = settings.train_on == "corpus" and (self._has_corpus or "tokenizer.train_on" in arm.stacked)
        return self._tokenizer_step(settings, None if on_corpus and not side else tuple(arm.tasks), side)

    def corpora(self, arm: Arm) -> list[Step]:
        return [self._corpus_step(corpus, self.tokenizer(arm)) for corpus in _corpora_of(arm)]

    def corpus_credits(self, arm: Arm) -> list[str]:
        return [credit for corpus in _corpora_of(arm) for credit in self._corpus_data(corpus).credits]

    def lengths(self, task: Task, split: str, tokenizer: Step) -> Step:
        """Of its training examples or, in a task that has none, of those that are scored."""
        sets = [("train", "")] if "train" in task.splits else [(split, each.key) for each in task.scored_sets(split)]
        examples = numbered("examples", (self.examples(task, name, "all", tokenizer, key) for name, key in sets))
        return Step(Recipe("lengths", f"measure {task.name}", {}), None, **examples)

    def released(self, arm: Arm) -> Step | None:
        """The step that holds the weights of `model.pretrained`."""
        model = arm.released
        return self._weights_step(model, self.tokenizer(arm)) if model else None

    def _fetch_weights(self, model: Released, tokenizer: Step) -> Step:
        spec = self._describe_released(model.location, model.revision, model.files)
        context = {key: getattr(model, key) for key in ("location", "is_exported", "wrapped", "sentinels")}
        recipe = Recipe("released", f"load {model.location}", spec, context)
        return Step(recipe, None, tokenizer=tokenizer)

    def _copy_tokenizer(
        self, location: str, revision: str | None, files: tuple[Path, ...], wrapped: str | None = None
    ) -> Step:
        spec = {"released": self._describe_released(location, revision, files)}
        spec |= {"framing": json.loads(wrapped)["framing"]} if wrapped else {}
        return Step(Recipe("tokenizer", f"copy the tokenizer of {location}", spec, {"location": location}))

    def _describe_released(self, location: str, revision: str | None, files: tuple[Path, ...]) -> dict[str, Any]:
        """A folder is known by its content, so that it can be moved."""
        if files:
            contents = {path.relative_to(location).as_posix(): self._file_hash(path) for path in files}
            return {"contents": contents, "revision": None}
        return {"name": location, "revision": revision}

    def _make_tokenizer(self, settings: TokenizerSettings, tasks: tuple[Task, ...] | None, side: str | None) -> Step:
        chosen = {key: value for key, value in changed_fields(settings).items() if key not in _NOT_LEARNT}
        if settings.kind == "bytes":
            chosen = {key: value for key, value in chosen.items() if key in ("kind", "lowercase")}
            return Step(Recipe("tokenizer", "make the tokenizer", {"tokenizer": chosen, "sources": []}))
        if tasks is None:
            sources = list(map(self._corpus_data, _corpora_of(self._tokenizer_arm)))
        else:
            sources = [self._split_data(leaf, "train", "") for task in tasks for leaf in task.leaves]
        spec = {"tokenizer": chosen, "sources": [source.spec for source in sources]} | ({"side": side} if side else {})
        label = f"train the {side}s' tokenizer" if side else "train the tokenizer"
        recipe = Recipe("tokenizer", label, spec, {"sources": [source.context for source in sources]})
        return Step(recipe, None, **{name: step for source in sources for name, step in source.inputs.items()})

    def _make_corpus(self, corpus: NamedCorpus, tokenizer: Step) -> Step:
        data, settings = self._corpus_data(corpus), corpus.settings
        spec = {"source": data.spec, "tokens": settings.tokens}
        recipe = Recipe("corpus", f"tokenize {settings.path}", spec, {"source": data.context})
        return Step(recipe, None, tokenizer=tokenizer, **data.inputs)

    def _make_examples(self, task: Task, split: str, part: str, tokenizer: Step, key: str = "") -> Step:
        """`part` is `all`, or for the training split `held_out` or `rest`. `key` names one of several sets."""
        data = self._split_data(task, split, key)
        spec: dict[str, Any] = {"source": data.spec, "part": part}
        if task.form.shape and split == "train" and part != "held_out":
            spec["training"] = True
        context: dict[str, Any] = {"source": data.context}
        inputs = data.inputs
        if count := task.asking.shots:
            solved = self._split_data(task, "train", "")
            spec["shots"] = {"source": solved.spec, "count": count, "input_length": task.asking.input_length}
            context, inputs = context | {"shots": solved.context}, inputs | solved.inputs
        if split == "train" and (scored := self._repeated_splits(task)):
            spec["without"] = [each.spec for each in scored]
            context = context | {"without": [each.context for each in scored]}
        label = f"tokenize {task.name} ({f'{split}/{key}' if key else split})"
        return Step(Recipe("examples", label, spec | task.head_spec, context), None, tokenizer=tokenizer, **inputs)

    def _repeated_splits(self, task: Task) -> list[Described]:
        """Those whose inputs must leave its training rows. The scale `paper` repeats work on the published splits."""
        if not (task.entry and task.entry.repeats_inputs) or (task.published and self._experiment.scale == "paper"):
            return []
        return [self._split_data(task, split, "") for split in ("validation", "test") if split in task.splits]

    def _describe_corpus(self, corpus: NamedCorpus) -> Described:
        settings, folder, place, _ = corpus
        entry = CORPORA.get((name := settings.path.strip()).lower())
        settings = replace(settings, text=entry.text) if entry and entry.text else settings
        form = {"text": settings.text, **_cleaning(corpus)}
        if entry and entry.parts:
            parts = [self._corpus_data(NamedCorpus(CorpusSettings(part), folder, place, None)) for part in entry.parts]
            return Described(
                {"parts": [part.spec for part in parts], **form},
                {"parts": [part.context for part in parts], "place": place},
                {key: step for part in parts for key, step in part.inputs.items()},
                tuple(credit for part in parts for credit in part.credits),
            )
        if entry:
            splits = entry.origin.splits(self._experiment.data_dir, place)
            if isinstance(entry.origin, Published) and "train" not in splits:
                local = entry.origin.local(self._experiment.data_dir)
                raise InputError(
                    f'{place}: corpus "{name}": there is no train split in {local}. Put train.jsonl there.'
                )
            files = splits["train"]
        elif name.lower().startswith("hf:"):
            files = Files((), hub=hub_split(name, "train", place))
        else:
            files = Files(tuple(find_files(settings.path, folder, place, also=CORPORA)))
        if files.packaged and (settings.text, settings.encoding) != ("text", "utf-8"):
            raise InputError(f'{place}: the corpus "{settings.path}" takes no text or encoding. Remove them.')
        credits = ((files.hub and entry.hub_credit) or entry.origin.credit,) if entry else ()
        if files.hub:
            blend, folder_name = (entry.blend, getattr(entry.origin, "folder", "")) if entry else ((), "")
            wanted = f"train.jsonl, with the column {settings.text}, in DIR/{folder_name}" if entry else None
            inputs = self._pinned([source for source, _ in blend] or [files.hub], place, wanted)
            spec = {"blend": blend} if blend else {"hub": files.hub}
            return Described(spec | form, {"place": place}, inputs, credits)
        if not files.packaged:
            with blamed_on(place):
                first_records(files, [settings.text], settings.encoding)
        return self._describe(files, settings.encoding, place, form)._replace(credits=credits)

    def _describe_split(self, task: Task, split: str, key: str) -> Described:
        files, place, form = task.files(split, key), task.node.message(""), task.form
        spec: dict[str, Any] = {"input": form.input, "target": form.target, "labels": form.labels}
        spec |= {option.name: value for option in fields(form) if (value := getattr(form, option.name))}
        if files.carved:
            spec["carved"] = {"split": files.carved, "inputs": sorted(form.stored_inputs), "group": form.group}
        if files.hub:
            names = ", ".join(f"{name.replace('/', '_')}.jsonl" for name in task.splits)
            wanted = None
            if task.published:
                wanted = f"{names}, with the columns {', '.join(form.columns)}, in DIR/{task.published.folder}"
            return Described({"hub": files.hub, **spec}, {"place": place}, self._pinned([files.hub], place, wanted))
        if not files.packaged:
            with blamed_on(place):
                # Hidden labels show in the first row.
                firsts = first_records(files, form.columns, task.encoding, form.nested)
                list(form.examples(firsts, training=split == "train"))
                # Not left to the step that tokenizes, which may have been done for other metrics.
                if task.needs_numbers and not task.labels and form.shape != "stsb":
                    form.check_numeric_targets(records(files, form.columns, task.encoding, form.nested))
        return self._describe(files, task.encoding, place, spec)

    def _describe(self, files: Files, encoding: str, place: str, form: dict[str, Any]) -> Described:
        context = {"paths": list(map(str, files.paths)), "place": place}
        if files.packaged:
            return Described({"packaged": str(files.paths[0]), **form}, context, {"reviews": self._reviews})
        contents = [[file_format(path), self._file_hash(path)] for path in files.paths]
        return Described({"contents": contents, "parallel": files.columns, "encoding": encoding, **form}, context, {})

    def _pinned(self, sources: Iterable[HubSplit], place: str, wanted: str | None) -> dict[str, Step]:
        """The steps that record each data set's revision. One that fails lists the files to replace them all."""
        if wanted and wanted not in self._wanted:
            self._wanted.append(wanted)
        steps = {}
        for source in sources:
            if (name := hub_input(source)) not in self._hub_steps:
                spec = {"name": source.name} | ({"branch": source.branch} if source.branch else {})
                context = {"place": place, "wanted": self._wanted if wanted else []}
                self._hub_steps[name] = Step(Recipe("hub", f"find {source.name} on the hub", spec, context))
            steps[name] = self._hub_steps[name]
        return steps


def _join_tokenizers(source: Step, target: Step, source_size: int | None) -> Step:
    recipe = Recipe("tokenizers", "join the two tokenizers", {"source_size": source_size})
    return Step(recipe, None, source=source, target=target)


def hub_input(source: HubSplit) -> str:
    """The name of the input that holds its revision."""
    return f"hub:{source.name}" + (f"@{source.branch}" if source.branch else "")


def _corpora_of(arm: Arm) -> list[NamedCorpus]:
    pretrain = arm.settings.pretrain
    settings = pretrain.corpus if pretrain else build_section(arm.stacked, "pretrain.corpus")
    node, bad_words = arm.stacked["pretrain.corpus.path"].node, None
    if settings.bad_words:
        listed = arm.stacked["pretrain.corpus.bad_words"].node
        bad_words = listed.folder, listed.message("")
    corpora = [NamedCorpus(settings, node.folder, node.message(""), bad_words)]
    if listed_too := arm.stacked.get("pretrain.mixture.corpora"):
        for name in listed_too.value or ():
            # C4's rules keep only English, and a catalogue's corpus has its own column and encoding.
            own = CorpusSettings(tokens=settings.tokens) if name.lower() in CORPORA else replace(settings, clean=False)
            corpora.append(
                NamedCorpus(replace(own, path=name), listed_too.node.folder, listed_too.node.message(""), None)
            )
    return corpora


def _cleaning(corpus: NamedCorpus) -> dict[str, Any]:
    if not corpus.settings.clean:
        return {}
    phrases = set()
    if corpus.bad_words and (name := corpus.settings.bad_words):
        folder, place = corpus.bad_words
        paths = find_files(name, folder, place)
        with blamed_on(place):
            phrases = {line.strip() for path in paths for _, line in read_lines(path, "utf-8")} - {""}
        if not phrases:
            raise InputError(f'{place}: "{name}" is empty. List a word or phrase on each line, or remove bad_words.')
    return {"clean": {"bad_words": sorted(phrases)}}

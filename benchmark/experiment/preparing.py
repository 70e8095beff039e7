"""The steps that turn an experiment's files into tokens."""

from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from benchmark.data import catalogue, reviews
from benchmark.data.files import Files, find_files
from benchmark.data.reading import check_first_records, check_numeric_targets
from benchmark.data.records import file_format
from benchmark.errors import InputError
from benchmark.experiment.arms import Arm
from benchmark.experiment.layering import build_section
from benchmark.experiment.loading import Experiment
from benchmark.experiment.settings import CorpusSettings, TokenizerSettings
from benchmark.experiment.step import Recipe, Step, changed_fields
from benchmark.experiment.tasks import Task


class Described(NamedTuple):
    """Some data, as an id sees it and as a worker finds it."""

    spec: dict[str, Any]
    context: dict[str, Any]
    reviews: Step | None
    credit: str | None


class Preparation:
    """Steps that many arms share are made once."""

    def __init__(self, experiment: Experiment, file_hash: Callable[[Path], str]) -> None:
        self._experiment, self._file_hash = experiment, file_hash
        self._reviews = Step(Recipe("reviews", "extract the reviews", {"sha256": reviews.SHA256}))
        self._corpus_data = cache(self._describe_corpus)
        self._split_data = cache(self._describe_split)
        self._tokenizer_step = cache(self._make_tokenizer)
        self._corpus_step = cache(self._make_corpus)
        self.examples = cache(self._make_examples)
        # One tokenizer for all arms, so that an arm which changes the corpus changes nothing else.
        pretraining = [arm for arm in experiment.all_arms if arm.settings.pretrain]
        self._tokenizer_arm = (pretraining or experiment.all_arms)[0]
        self._has_corpus = bool(pretraining) or "pretrain" not in self._tokenizer_arm.shared_with_overrides

    def tokenizer(self, arm: Arm) -> Step:
        settings = arm.settings.tokenizer
        on_corpus = settings.train_on == "corpus" and (self._has_corpus or "tokenizer.train_on" in arm.stacked)
        return self._tokenizer_step(settings, None if on_corpus else tuple(arm.tasks))

    def corpus(self, arm: Arm) -> Step:
        return self._corpus_step(*_corpus_of(arm), self.tokenizer(arm))

    def corpus_credit(self, arm: Arm) -> str | None:
        return self._corpus_data(*_corpus_of(arm)).credit

    def _make_tokenizer(self, settings: TokenizerSettings, tasks: tuple[Task, ...] | None) -> Step:
        if settings.kind == "bytes":
            return Step(Recipe("tokenizer", "make the tokenizer", {"tokenizer": {"kind": "bytes"}, "sources": []}))
        if tasks is None:
            sources = [self._corpus_data(*_corpus_of(self._tokenizer_arm))]
        else:
            sources = [self._split_data(task, "train") for task in tasks]
        chosen = {key: value for key, value in changed_fields(settings).items() if key != "train_on"}
        spec = {"tokenizer": chosen, "sources": [source.spec for source in sources]}
        recipe = Recipe("tokenizer", "train the tokenizer", spec, {"sources": [source.context for source in sources]})
        return Step(recipe, reviews=next((source.reviews for source in sources if source.reviews), None))

    def _make_corpus(self, settings: CorpusSettings, folder: Path, place: str, tokenizer: Step) -> Step:
        data = self._corpus_data(settings, folder, place)
        spec = {"source": data.spec, "tokens": settings.tokens}
        recipe = Recipe("corpus", f"tokenize {settings.path}", spec, {"source": data.context})
        return Step(recipe, tokenizer=tokenizer, reviews=data.reviews)

    def _make_examples(self, task: Task, split: str, part: str, tokenizer: Step) -> Step:
        """`part` is `all`, or for tuning `held_out` and `rest`."""
        data = self._split_data(task, split)
        spec = {"source": data.spec, "part": part}
        recipe = Recipe("examples", f"tokenize {task.name} ({split})", spec, {"source": data.context})
        return Step(recipe, tokenizer=tokenizer, reviews=data.reviews)

    def _describe_corpus(self, settings: CorpusSettings, folder: Path, place: str) -> Described:
        if entry := catalogue.CORPORA.get(settings.path.strip().lower()):
            files = entry.splits(self._experiment.data_dir, f'{place}: corpus "{settings.path}"', "train")["train"]
        else:
            files = Files(tuple(find_files(settings.path, folder, place, also=catalogue.CORPORA)))
        if files.packaged and (settings.text, settings.encoding) != ("text", "utf-8"):
            raise InputError(f'{place}: the corpus "{settings.path}" takes no text or encoding. Remove them.')
        credit = entry.credit if entry else None
        return self._describe(files, [settings.text], settings.encoding, place, credit, {"text": settings.text})

    def _describe_split(self, task: Task, split: str) -> Described:
        form = {"input": task.input, "target": task.target, "labels": task.labels}
        files, place = task.files(split), task.node.message("")
        described = self._describe(files, task.columns, task.encoding, place, task.credit, form)
        # Not left to the step that tokenizes, which may have been done for other metrics.
        if task.needs_numbers and not task.labels:
            check_numeric_targets(files, task.columns, task.target, task.encoding, place)
        return described

    def _describe(
        self, files: Files, columns: list[str], encoding: str, place: str, credit: str | None, form: dict[str, Any]
    ) -> Described:
        context = {"files": asdict(files) | {"paths": list(map(str, files.paths))}, "place": place}
        if files.packaged:
            return Described({"packaged": str(files.paths[0]), **form}, context, self._reviews, credit)
        check_first_records(files, columns, encoding, place)
        contents = [[file_format(path), self._file_hash(path)] for path in files.paths]
        spec = {"contents": contents, "parallel": files.columns, "encoding": encoding, **form}
        return Described(spec, context, None, credit)


def _corpus_of(arm: Arm) -> tuple[CorpusSettings, Path, str]:
    """The corpus, with the folder and the place of the line that named it."""
    node = arm.stacked["pretrain.corpus.path"].node
    pretrain = arm.settings.pretrain
    corpus = pretrain.corpus if pretrain else build_section(arm.stacked, "pretrain.corpus")
    return corpus, node.folder, node.message("")

"""The steps that turn an experiment's files into tokens."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from benchmark.data.catalogue.tasks import BENCHMARKS
from benchmark.data.pretrained_model import PretrainedModel, find_tokenizer_files
from benchmark.errors import blamed_on
from benchmark.experiment.arms import Arm
from benchmark.experiment.loading import Experiment
from benchmark.planning.decontamination import Decontamination
from benchmark.planning.held_out import HeldOutText
from benchmark.planning.sources import NamedCorpus, PlannedSource, Sources, corpora_of
from benchmark.settings.pretrained import skips_pretraining_unasked
from benchmark.settings.sections import TokenizerSettings, corpus_name
from benchmark.steps.fetching import InFolder, OnHub, PretrainedSpec
from benchmark.steps.prepare.corpus import CorpusSpec
from benchmark.steps.prepare.examples import ExamplesSpec, Part, ShotsSpec
from benchmark.steps.prepare.lengths import LengthsSpec
from benchmark.steps.prepare.tokenizer import CopiedTokenizerSpec, JoinedTokenizersSpec, TrainedTokenizerSpec
from benchmark.steps.source import HubFiles
from benchmark.steps.step import Findings, Recipe, Step, numbered
from benchmark.tasks.task import Task, metrics_of_classes


class Preparation:
    """Steps that many arms share are made once."""

    def __init__(self, experiment: Experiment, file_hash: Callable[[Path], str], findings: Findings) -> None:
        self._file_hash, self._sources = file_hash, Sources(experiment, file_hash)
        self._clean = Decontamination(experiment, self._sources, findings, self.corpora)
        self.held_out = HeldOutText(experiment, self._sources)
        self._tokenizer_step = cache(self._make_tokenizer)
        self._corpus_step = cache(self._make_corpus)
        self._copied_tokenizer = cache(self._copy_tokenizer)
        self._both_tokenizers = cache(_join_tokenizers)
        self._weights_step = cache(self._fetch_weights)
        self._examples_step = cache(self._make_examples)
        # One tokenizer for all arms, so that an arm which changes the corpus changes nothing else.
        # Whether a pretrained model skips the stage unasked is no reason for the other arms' tokenizer to change.
        pretraining = [
            arm for arm in experiment.all_arms if arm.settings.pretrain or skips_pretraining_unasked(arm.stacked)
        ]
        self._tokenizer_arm = (pretraining or experiment.all_arms)[0]
        self._has_corpus = bool(pretraining) or "pretrain" not in self._tokenizer_arm.before_changes()

    def tokenizer(self, arm: Arm) -> Step:
        settings = arm.settings.tokenizer
        if model := arm.pretrained_model:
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
            return self._copied_tokenizer(str(files[0].parent) if files else name, None, files or (), keeps_ids=False)
        on_corpus = settings.train_on == "corpus" and (self._has_corpus or "tokenizer.train_on" in arm.stacked)
        return self._tokenizer_step(settings, None if on_corpus and not side else tuple(arm.tasks), side)

    def corpora(self, arm: Arm) -> list[Step]:
        """Those that it trains on."""
        stage, steps = arm.settings.pretrain, []
        shares, total = (stage.shares, stage.budget.bytes) if stage else ({}, None)
        for corpus in corpora_of(arm):
            if share := shares.get(corpus_name(corpus.settings.path), 0) if shares else 1:
                steps.append(self._corpus_step(corpus, self.tokenizer(arm), total and max(1, round(total * share))))
        return steps

    def corpus_credits(self, arm: Arm) -> list[str]:
        return [credit for corpus in corpora_of(arm) for credit in self._sources.corpus(corpus).credits]

    def examples(self, task: Task, split: str, part: Part, tokenizer: Step, key: str = "") -> Step[ExamplesSpec]:
        """`key` names one of several sets."""
        return self._examples_step(task, split, part, tokenizer, key, ())

    def training_examples(self, task: Task, part: Part, tokenizer: Step, scored: tuple[Task, ...]) -> Step:
        """For a model that is scored on those tasks."""
        others = tuple(each for each in scored if each.name != task.name)
        return self._examples_step(task, "train", part, tokenizer, "", others)

    def lengths(self, task: Task, split: str, tokenizer: Step) -> Step:
        """Of its training examples or, in a task that has none, of those that are scored."""
        sets = [("train", "")] if "train" in task.splits else [(split, each.key) for each in task.scored_sets(split)]
        examples = numbered("examples", (self.examples(task, name, "all", tokenizer, key) for name, key in sets))
        return Step(Recipe(f"measure {task.name}", LengthsSpec()), None, **examples)

    def pretrained_model(self, arm: Arm) -> Step | None:
        """The step that holds the weights of `model.pretrained`."""
        model = arm.pretrained_model
        return self._weights_step(model, self.tokenizer(arm)) if model else None

    def _fetch_weights(self, model: PretrainedModel, tokenizer: Step) -> Step:
        spec = PretrainedSpec(
            files=self._model_files(model.location, model.revision, model.files),
            location=model.location,
            is_exported=model.is_exported,
            is_huggingface=bool(model.wrapped),
            sentinels=model.sentinels,
        )
        return Step(Recipe(f"load {model.location}", spec), None, tokenizer=tokenizer)

    def _copy_tokenizer(
        self,
        location: str,
        revision: str | None,
        files: tuple[Path, ...],
        wrapped: str | None = None,
        keeps_ids: bool = True,
    ) -> Step:
        framing = json.loads(wrapped)["framing"] if wrapped else None
        spec = CopiedTokenizerSpec(
            files=self._model_files(location, revision, files), location=location, framing=framing, keeps_ids=keeps_ids
        )
        return Step(Recipe(f"copy the tokenizer of {location}", spec))

    def _model_files(self, location: str, revision: str | None, files: tuple[Path, ...]) -> OnHub | InFolder:
        if files:
            return InFolder({path.relative_to(location).as_posix(): self._file_hash(path) for path in files}, None)
        return OnHub(location, revision)

    def _make_tokenizer(self, settings: TokenizerSettings, tasks: tuple[Task, ...] | None, side: str | None) -> Step:
        learnt = TokenizerSettings(settings.kind, lowercase=settings.lowercase)
        if settings.kind == "bytes":
            return Step(Recipe("make the tokenizer", TrainedTokenizerSpec(tokenizer=learnt, sources=())))
        if tasks is None:
            corpora = corpora_of(self._tokenizer_arm)
            room = settings.characters // len(corpora)
            sources = [self._sources.read_in_part(each, self._trainable(each), room) for each in corpora]
        else:
            sources = [self._clean.training(leaf, ()) for task in tasks if not task.corpus for leaf in task.leaves]
            for source in sources:
                self.held_out.check_apart(source.spec)
        learnt = replace(learnt, vocab_size=settings.vocab_size, characters=settings.characters)
        spec = TrainedTokenizerSpec(tokenizer=learnt, sources=tuple(source.spec for source in sources), side=side)
        label = f"train the {side}s' tokenizer" if side else "train the tokenizer"
        recipe = Recipe(label, spec, checks=[check for source in sources for check in source.checks])
        return Step(recipe, None, **{name: step for source in sources for name, step in source.inputs.items()})

    def _trainable(self, corpus: NamedCorpus) -> PlannedSource:
        return self.held_out.without(self._clean.corpus(corpus))

    def _make_corpus(self, corpus: NamedCorpus, tokenizer: Step, text_bytes: int | None) -> Step:
        settings = corpus.settings
        data = self._sources.read_in_part(corpus, self._trainable(corpus), text_bytes or settings.tokens)
        if text_bytes:
            spec = CorpusSpec(source=data.spec, tokens=None, bytes=text_bytes, held_out=settings.held_out)
        else:
            spec = CorpusSpec(source=data.spec, tokens=settings.tokens)
        recipe = Recipe(f"tokenize {settings.path}", spec, checks=data.checks)
        return Step(recipe, None, tokenizer=tokenizer, **data.inputs)

    def _make_examples(
        self, task: Task, split: str, part: Part, tokenizer: Step, key: str, others: tuple[Task, ...]
    ) -> Step[ExamplesSpec]:
        data = self._clean.training(task, others) if split == "train" else self._clean.scored(task, split, key)
        inputs, checks, shots = data.inputs, data.checks, None
        if task.prompt_options.shots and task.prompt_options.input_length:
            solved = self._clean.training(task, others)
            shots = ShotsSpec(solved.spec, task.prompt_options.shots, task.prompt_options.input_length)
            inputs, checks = inputs | solved.inputs, checks + solved.checks
        spec = ExamplesSpec(
            source=data.spec,
            part=part,
            training=bool(task.template.preprocessor or task.messages) and split == "train" and part != "held_out",
            shots=shots,
            conversation_length=task.prompt_options.input_length if task.messages else None,
            head=task.asked_head,
            is_short=bool(task.entry) and task.name in BENCHMARKS["glue"] and not shots,
            metrics_of_classes=metrics_of_classes(task) if isinstance(data.spec.files, HubFiles) else (),
        )
        label = f"tokenize {task.name} ({f'{split}/{key}' if key else split})"
        return Step(Recipe(label, spec, checks=checks), None, tokenizer=tokenizer, **inputs)


def _join_tokenizers(source: Step, target: Step, source_size: int | None) -> Step:
    recipe = Recipe("join the two tokenizers", JoinedTokenizersSpec(source_size=source_size))
    return Step(recipe, None, source=source, target=target)


def scored_part(split: str) -> Part:
    """Of the training split, only what is held out is ever scored."""
    return "held_out" if split == "train" else "all"

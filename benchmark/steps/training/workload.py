"""How a training step's sources and budget turn into rates, steps, tokens and FLOPs."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from statistics import fmean
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from benchmark.canonical import UNHASHED
from benchmark.errors import InputError
from benchmark.settings.sections import Budget, ObjectiveSettings, TaskMixture
from benchmark.steps.model import Length, ModelSpec, or_measured
from benchmark.steps.prepare.corpus import TOKENS_PER_HELD_OUT
from benchmark.steps.prepare.lengths import LengthsResult, LongestResult, auto_lengths
from benchmark.steps.step import Step
from benchmark.workspace import Workspace
from lightning_modules.data.mixture import mixing_rates
from lightning_modules.data.sources import pieces_at
from lightning_modules.heads import Head, loss_terms
from lightning_modules.objectives import MaskedLM, Objective
from lightning_modules.vocabulary import FIRST_PIECE, SENTINELS, Rows, Vocabulary

Lengths = Sequence[tuple[float, float]]
"""Of some examples' inputs and targets, with their end tokens."""

MATCHED = "matched."
"""Before the names of the baseline's inputs, in a step whose budget is the baseline's FLOPs."""

_SIMULATED_TOKENS, _FEWEST_DRAWS = 2**17, 64
_COSTED_EXAMPLES = _COSTED_STEPS = 1024


@dataclass(frozen=True)
class ObjectiveSpec:
    """How the corpora become examples."""

    objective: ObjectiveSettings
    input_length: int
    repeats: float | None = None
    held_out: int = 0
    length_warmup: float = 0.0
    shares: tuple[float, ...] = ()
    """Each corpus's, of the corpora's tokens or, under a budget in bytes, of their bytes."""

    def trainable_tokens(self, tokens: int) -> int:
        """Of a corpus of that many. The others, at its end, are held out."""
        return tokens - min(self.held_out, tokens // TOKENS_PER_HELD_OUT)

    def mean_target_length(self) -> float:
        """With the end token."""
        length, objective = self.input_length, self.objective.build()
        return fmean(target for _, target in _simulated_lengths(objective, length, objective.raw_length(length)))

    def longest(self) -> LongestResult:
        length, objective = self.input_length, self.objective.build()
        lengths = _simulated_lengths(objective, length, objective.raw_length(length), _FEWEST_DRAWS)
        # One stack marks no end of an input that is empty.
        pair = max(input * (input > 1) + target for input, target in lengths)
        return LongestResult(input=length, target=int(max(target for _, target in lengths)), pair=int(pair))

    def text_window(self) -> int:
        """The most tokens of running text that it has the model write."""
        return max(2, self.longest().target - 1)

    def repeated_tokens(self, draws: int, available: int | None) -> int:
        """How much of the corpus's start that many examples go over `repeats` times. Raises InputError without it."""
        repeats, window = self.repeats or 1, self.objective.build().raw_length(self.input_length)
        available = available and self.trainable_tokens(available)
        if repeats > draws:
            fault = f"but the budget has only {draws:,} examples. Lower it, or raise the budget"
        elif (tokens := round(draws / repeats) * window) > (available or math.inf):
            fault = f"which takes {tokens:,} tokens, but {available:,} are read. "
            fault += "Raise it, or read more of a larger corpus"
        else:
            return tokens
        raise InputError(f"pretrain.repeats is {repeats:g}, {fault}.")


@dataclass(frozen=True)
class TaskSpec:
    input_length: Length
    target_length: Length
    limit: int | None
    packed: bool = False
    share: float = 1.0
    """Below 1 for data that is in the mixture twice."""
    head: Head | None = None

    def with_lengths(self, found: LengthsResult) -> Self:
        input = or_measured(self.input_length, found.input_length)
        return replace(self, input_length=input, target_length=or_measured(self.target_length, found.target_length))


@dataclass(frozen=True)
class LoraSpec:
    lora_rank: int
    lora_alpha: float
    lora_modules: tuple[str, ...] | None = None
    share: float = field(default=1.0, metadata=UNHASHED)
    """Of the size that the updates would have on all matrices."""


@dataclass(frozen=True)
class MatchedBudget:
    flops: "CostSpec"
    """The baseline's."""


class CostSpec(ModelSpec):
    """The part of a training step's spec that its FLOPs follow from."""

    budget: Budget | MatchedBudget
    batch_size: int
    corpus: ObjectiveSpec | None = None
    tasks: tuple[TaskSpec, ...]
    mixing: TaskMixture | None = None
    """For several sources."""
    lora: LoraSpec | None = None
    sampling: float = 0.0

    @property
    def cost(self) -> "CostSpec":
        return CostSpec(**{each.name: getattr(self, each.name) for each in fields(CostSpec)})

    @property
    def matched(self) -> "CostSpec | None":
        return self.budget.flops if isinstance(self.budget, MatchedBudget) else None

    def with_lengths(self, inputs: Mapping[str, Step], workspace: Workspace, prefix: str = "") -> Self:
        spec = self
        if like := self.matched:
            spec = replace(spec, budget=MatchedBudget(like.with_lengths(inputs, workspace, MATCHED)))
        if found := auto_lengths(inputs, workspace, prefix):
            spec = replace(spec, tasks=tuple(map(TaskSpec.with_lengths, self.tasks, found)))
        return spec


class Load(NamedTuple):
    """One source of a mixture, and the cost of its mean example."""

    examples: int
    tokens: float
    flops: float
    rows: float = 1.0
    """How much of `batch_size` an example takes up."""
    share: float = 1.0
    """Below 1 for data that is in the mixture twice."""
    text: float = 0.0
    """What a window takes of its corpus: tokens or, under a budget in bytes, bytes."""


@dataclass(frozen=True)
class Workload:
    spec: CostSpec
    loads: Sequence[Load]

    @cached_property
    def rates(self) -> list[float]:
        mixing = self.spec.mixing or TaskMixture()
        rates = mixing_rates([load.examples for load in self.loads], mixing.rule, mixing.cap, mixing.temperature)
        weights = [rate * load.share for rate, load in zip(rates, self.loads, strict=True)]
        if shares := self.spec.corpus and self.spec.corpus.shares:
            # The corpora divide what the rule gives them together.
            windows = [share / load.text for share, load in zip(shares, self.loads, strict=False)]
            together = sum(weights[: len(shares)])
            weights[: len(shares)] = [together * each / sum(windows) for each in windows]
        return [weight / sum(weights) for weight in weights]

    @cached_property
    def examples_per_step(self) -> int:
        return round(self.spec.batch_size / self._mean("rows"))

    @property
    def tokens_per_step(self) -> float:
        return self.examples_per_step * self._mean("tokens")

    @property
    def flops_per_step(self) -> float:
        return self.examples_per_step * self._mean("flops")

    def steps(self, baseline: "Workload | None" = None) -> int:
        """`baseline` is for a budget that is matched to the baseline's."""
        if baseline:
            return round(baseline.steps() * baseline.flops_per_step / self.flops_per_step) or 1
        budget = self.spec.budget
        assert isinstance(budget, Budget)
        if budget.tokens:
            return math.ceil(round(budget.tokens / self.tokens_per_step, 9)) or 1
        if budget.bytes:
            return round(budget.bytes / (self.examples_per_step * self._mean("text"))) or 1
        if budget.epochs:
            examples = budget.epochs * sum(load.examples for load in self.loads)
            return max(math.ceil(round(examples / self.examples_per_step, 9)), budget.min_steps or 1)
        return budget.steps or round(float(budget.flops or 0) / self.flops_per_step) or 1

    def _mean(self, field: str) -> float:
        return sum(rate * getattr(load, field) for rate, load in zip(self.rates, self.loads, strict=True))


def corpus_load(spec: CostSpec, embedding_rows: Rows, tokens: int, bytes_per_token: float | None = None) -> Load:
    """A window of a corpus of that many tokens counts as a full input, whatever the objective."""
    corpus = spec.corpus
    assert corpus
    length, objective, tokens = corpus.input_length, corpus.objective.build(), corpus.trainable_tokens(tokens)
    window = min(objective.raw_length(length), tokens)
    flops = sum(
        share * pieces * _mean_flops(spec, embedding_rows, _simulated_lengths(objective, length, window // pieces))
        for pieces, share in _shares_of_pieces(corpus.length_warmup, min(length, window + 1)).items()
    )
    return Load(tokens // window, min(length, tokens + 1), flops, text=window * (bytes_per_token or 1))


def task_load(
    spec: CostSpec, task: TaskSpec, embedding_rows: Rows, inputs: NDArray[Any], targets: NDArray[Any]
) -> Load:
    """From the lengths of all its examples, with their end tokens."""
    input_length, target_length = int(task.input_length), int(task.target_length)
    inputs, targets = inputs.clip(max=input_length), targets.clip(max=0 if task.head else target_length)
    fullness = max(inputs.mean() / input_length, targets.mean() / target_length)
    spread = slice(None, None, math.ceil(len(inputs) / _COSTED_EXAMPLES))
    flops = _mean_flops(spec, embedding_rows, list(zip(inputs[spread].tolist(), targets[spread].tolist(), strict=True)))
    rows = float(fullness) if task.packed else 1.0
    return Load(len(inputs), float(inputs.mean()), flops, rows, task.share)


@lru_cache
def _shares_of_pieces(warmup: float, input_length: int) -> dict[int, float]:
    """For each number of pieces that a window is cut into, its share of the steps."""
    progress = ((np.arange(_COSTED_STEPS) + 0.5) / (_COSTED_STEPS * warmup)).tolist() if warmup else [1]
    counts = Counter(pieces_at(each, input_length) for each in progress)
    return {pieces: count / len(progress) for pieces, count in counts.items()}


def _mean_flops(spec: CostSpec, embedding_rows: Rows, lengths: Lengths) -> float:
    model, added = spec.model, (spec.adapter_size, spec.lora.lora_rank * spec.lora.share if spec.lora else None)
    passes = 4 / 3 if spec.sampling else 1  # scheduled sampling goes forward twice, and back costs as much again
    return passes * fmean(model.training_flops(embedding_rows, *pair, *added) for pair in lengths)


@lru_cache(maxsize=1024)
def _simulated_lengths(objective: Objective, input_length: int, window: int, most_draws: int = 1024) -> Lengths:
    """Lengths do not depend on the text, so they are drawn from the objective itself, with a fixed seed."""
    sentinels = max(SENTINELS, objective.sentinels_needed(input_length))
    vocabulary, rng = Vocabulary(FIRST_PIECE + 1 + sentinels, sentinels), np.random.default_rng(0)
    draws = min(max(_SIMULATED_TOKENS // window, _FEWEST_DRAWS), most_draws)
    pairs = (objective(np.full(window, FIRST_PIECE), rng, vocabulary) for _ in range(draws))
    is_in_place = isinstance(objective, MaskedLM)
    return tuple((len(pair.inputs) + 1, loss_terms(pair) if is_in_place else len(pair.targets) + 1) for pair in pairs)

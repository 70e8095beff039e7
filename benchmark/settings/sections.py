"""Every setting of an arm. The defaults are T5's baseline; a test holds docs/settings.md to them.

A step's id leaves out what stands at its default, so a released default must never change.
"""

import codecs
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, Literal

from benchmark.data.catalogue.corpora import CORPORA
from benchmark.data.tokenizers.subwords import KINDS, MIN_VOCAB_SIZE
from lightning_modules.config.checks import (
    Above,
    Count,
    NonNegative,
    OneOf,
    Positive,
    Range,
    SettingError,
    Share,
    check,
    suggestion,
)
from lightning_modules.config.model import Method, ModelConfig
from lightning_modules.config.optimizer import OptimizerConfig
from lightning_modules.config.plugins import INTERNAL, Plugin
from lightning_modules.data.mixture import MixingRule
from lightning_modules.objectives import OBJECTIVES, Objective
from lightning_modules.vocabulary import FIRST_PIECE

MAX_LENGTH = 65_536
LONGEST = 4096
"""Of lengths that follow from the data."""
AS_BASELINE, AUTO = "baseline", "auto"
CAN_BE_AUTO = ("finetune.input_length", "finetune.target_length", "evaluate.max_length")
OF_MIXED_TASKS = tuple(
    f"finetune.{key}"
    for key in ("input_length", "target_length", "train_limit", "packed", "phrasings", "shots", "rationale")
)
"""What a task follows in a pre-training mixture too."""

BatchSize = Annotated[int, Range(1, 2**20)]
Shots = Annotated[int, Range(0, 256)]
Whole = Annotated[int, Range(0)]


@dataclass(frozen=True)
class SourceTokenizer:
    """Where the inputs' own tokenizer differs from the targets'."""

    kind: str | None = None
    vocab_size: int | None = None
    """Also the rows that the model keeps for it, however many the text fills."""
    pretrained: str | None = None


@dataclass(frozen=True)
class TokenizerSettings:
    kind: Annotated[str, OneOf(KINDS)] = "unigram"
    """One of unigram, bpe, words, bytes."""
    vocab_size: int = 32_000
    """The most pieces to learn. 100 sentinels come on top."""
    train_on: Literal["corpus", "tasks"] = "corpus"
    """`corpus` (the baseline's, for all arms) or `tasks`. Unset, with `pretrain: null` in `settings`: `tasks`."""
    characters: Count = 20_000_000
    """How much text it learns from."""
    pretrained: str | None = None
    """Any tokenizer that transformers loads, by hub name or folder, in place of training one."""
    lowercase: bool = False
    """A tokenizer that we train reads all text in lower case."""
    separate: bool = False
    """The inputs have a tokenizer of their own. Each side's is trained on that side of the tasks."""
    source: SourceTokenizer = field(default_factory=SourceTokenizer)

    def __post_init__(self) -> None:
        check(self)
        if self.kind != "bytes":
            Range(FIRST_PIECE + 1 if self.kind == "words" else MIN_VOCAB_SIZE).require("vocab_size", self.vocab_size)
        if self.separate:
            try:
                self.of_source()
            except SettingError as error:
                raise SettingError(f"source: {error}", *(f"source.{key}" for key in error.keys)) from None

    def of_source(self) -> "TokenizerSettings":
        own = {key: value for key, value in vars(self.source).items() if value is not None or key == "pretrained"}
        return replace(self, separate=False, source=SourceTokenizer(), **own)


@dataclass(frozen=True)
class ModelSettings(ModelConfig):
    pretrained: str | None = None
    """Pretrained or exported weights to start from, by hub name or folder. They bring their sizes and tokenizer."""
    chat_template: bool = True
    """A pretrained decoder that has a chat template reads every task through it."""


class ByCorpus(tuple[tuple[str, Any], ...]):
    """A mapping from the names of corpora to numbers, as pairs, since settings are hashed."""


def corpus_name(typed: str) -> str:
    """Only a file's name has a letter case."""
    return name.lower() if (name := typed.strip()).lower() in CORPORA else name


@dataclass(frozen=True)
class FilterSettings:
    name: str | None = None
    """A plugin, as my_file.py:MyClass, that says of each document whether to keep it."""
    plugin: Plugin | None = field(default=None, metadata=INTERNAL)

    def __post_init__(self) -> None:
        if self.name is not None and not self.plugin:
            raise SettingError(f'"{self.name}" is no plugin. Name a class, as in my_file.py:MyFilter.', "name")


@dataclass(frozen=True)
class CorpusSettings:
    path: str = "reviews"
    """A catalogue name, or a file or glob relative to the experiment file."""
    text: str = "text"
    """The column that holds the text."""
    tokens: Annotated[int, Range(16)] | None = None
    """How much is read, unless the budget is in bytes. Unset: all of it."""
    sample: bool = True
    """What is read only in part is sampled from the whole corpus. `false` reads from its start."""
    held_out: Whole = 0
    """Tokens at the end of what is read, at most a tenth, that check pre-training and are not trained on."""
    encoding: str = "utf-8"
    """The files' encoding."""
    clean: bool = False
    """Apply C4's cleaning rules."""
    bad_words: str | None = None
    """A file of words and phrases, one a line. Cleaning drops a page that holds one."""
    dedup: bool = False
    """Of documents with the same text, keep only the first."""
    filter: FilterSettings = field(default_factory=FilterSettings)

    def __post_init__(self) -> None:
        check(self)
        require_encoding(self.encoding)


@dataclass(frozen=True)
class ObjectiveSettings:
    name: Annotated[str, OneOf(OBJECTIVES)] = "replace_spans"
    """One of `OBJECTIVES`."""
    rate: float | None = None
    """The share to corrupt, for an objective that has one. Unset: the objective's own."""
    mean_span: float | None = None
    """The mean length of a span, likewise."""
    plugin: Plugin | None = field(default=None, metadata=INTERNAL)

    def __post_init__(self) -> None:
        if self.plugin:
            object.__setattr__(self, "plugin", Plugin.of(self.plugin))
            return
        check(self)
        objective = self.build()
        for option in fields(objective):
            object.__setattr__(self, option.name, getattr(objective, option.name))

    def build(self) -> Objective:
        if self.plugin:
            return self.plugin.build()
        options = {key: value for key, value in vars(self).items() if key != "name" and value is not None}
        for key in sorted(options.keys() - {option.name for option in fields(OBJECTIVES[self.name])}):
            takers = [name for name, kind in OBJECTIVES.items() if hasattr(kind, key)]
            raise SettingError(f"{self.name} takes no {key}. Remove it, or use {' or '.join(takers)}.", key, "name")
        return OBJECTIVES[self.name](**options)


BUDGET_UNITS = ("steps", "tokens", "epochs", "flops", "bytes")


@dataclass(frozen=True)
class Budget:
    steps: Annotated[int, Above(0)] | None = None
    """Optimizer steps."""
    tokens: Annotated[int, Above(0)] | None = None
    """Input tokens. A pre-training step counts as batch_size x input_length."""
    epochs: Positive | None = None
    """Passes over the data."""
    flops: Positive | Literal["baseline"] | None = None
    """Floating-point operations, or `baseline` for as many as the baseline's stage has."""
    bytes: Annotated[int, Above(0)] | None = None
    """In pre-training, bytes of the corpus's text, which is then the same for every tokenizer."""
    min_steps: Count | None = None
    """Beside `epochs`, the fewest steps, for data so small that its passes would be over too soon."""

    def __post_init__(self) -> None:
        check(self)
        if sum(getattr(self, unit) is not None for unit in BUDGET_UNITS) != 1:
            message = "a budget is one of steps, tokens, bytes, flops or epochs. Give exactly one."
            raise SettingError(message, *vars(self))
        if self.min_steps and not self.epochs:
            raise SettingError("min_steps is for a budget in epochs. Remove it.", "min_steps")

    @property
    def amount(self) -> tuple[str, Any]:
        """Its unit, and how many."""
        return next((unit, amount) for unit, amount in vars(self).items() if amount is not None)


@dataclass(frozen=True)
class TaskMixture:
    tasks: tuple[str, ...] | None = None
    """Names of tasks, `all` of the experiment's, the `others` than the one that is scored, or `other_families`."""
    rule: MixingRule = "proportional"
    """`equal`, or `proportional` to the number of examples."""
    cap: Count | None = None
    """No source counts as larger than this."""
    temperature: Annotated[float, Range(0.1)] = 1.0
    """Proportional rates are raised to the power of 1 / temperature."""

    def __post_init__(self) -> None:
        if self.rule == "temperature":
            raise SettingError('temperature is a key of its own. Remove the rule, and write "temperature: 2".', "rule")
        check(self)
        if self.rule == "equal" and self.temperature != 1:
            raise SettingError("equal rates have no temperature. Use rule: proportional.", "rule", "temperature")


@dataclass(frozen=True)
class PretrainingMixture(TaskMixture):
    corpus: bool = True
    """The corpus is one of the sources."""
    corpora: tuple[str, ...] | None = None
    """Further corpora, such as other languages, each a source of its own. They are read as the first is."""
    weights: ByCorpus | None = None
    """The corpora to train on, each with its share of the tokens, as in {wikipedia_en: 70, code.jsonl: 30}."""
    tokens: ByCorpus | None = None
    """By corpus, how much of it is read, in place of pretrain.corpus.tokens."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, weight in self.weights or ():
            if weight is None or weight < 0:
                raise SettingError(f'the weight of "{name}" must be a number of at least 0.', "weights")
        if self.weights and not any(weight for _, weight in self.weights):
            raise SettingError("all weights are 0. Give a corpus more.", "weights")
        for name, tokens in self.tokens or ():
            if tokens is not None and tokens < 16:
                raise SettingError(f'tokens is {tokens} for "{name}", but must be at least 16.', "tokens")
        if not self.corpus and not self.tasks:
            raise SettingError("without the corpus there is nothing to train on. Add tasks: all.", "corpus", "tasks")


@dataclass(frozen=True)
class Selection:
    """Which checkpoint is scored."""

    split: Literal["held_out", "validation", "last"] = "held_out"
    """The best on `held_out` training data or, as in the T5 paper, on `validation`; or else the `last`."""
    by: Literal["nll", "metrics"] | None = None
    """`nll`, or the mean of the task's `metrics`. Unset: `nll` on held-out data, `metrics` on validation."""
    checks: Count = 10
    """How many checkpoints are tried, evenly spaced."""
    every: Count | None = None
    """Steps between them, in place of `checks`."""
    limit: Count | None = None
    """Each is tried on a fixed random sample of this many examples."""
    start: bool = False
    """The weights before the first step are tried too, and stay if no checkpoint beats them."""

    def __post_init__(self) -> None:
        check(self)

    @property
    def criterion(self) -> str:
        return self.by or ("metrics" if self.split == "validation" else "nll")


@dataclass(frozen=True)
class Pretraining:
    corpus: CorpusSettings = field(default_factory=CorpusSettings)
    objective: ObjectiveSettings = field(default_factory=ObjectiveSettings)
    mixture: PretrainingMixture = field(default_factory=PretrainingMixture)
    budget: Budget = field(default_factory=lambda: Budget(steps=2**19))
    repeats: Annotated[float, Range(1)] | None = None
    """Use so little of the corpus that the budget goes over it this many times."""
    batch_size: BatchSize = 128
    """Examples in a step, over all devices."""
    micro_batch: Count | None = None
    """The most examples on one device at once; gradients accumulate. Unset: what should fit."""
    input_length: Annotated[int, Range(4, MAX_LENGTH)] = 512
    """Tokens in an input, with its end token."""
    length_warmup: Annotated[float, Share(allow_zero=True)] = 0.0
    """The share of the steps over which the corpus's windows grow from about ten tokens to `input_length`."""
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)

    def __post_init__(self) -> None:
        check(self)
        self._check_corpora()
        budget, is_mixed = self.budget, self.mixture.tasks or len(self.corpus_names) > 1
        if self.repeats and (budget.epochs or budget.bytes or is_mixed):
            message = "repeats needs a budget of steps, tokens or flops, one corpus, and no tasks in the mixture."
            keys = ("budget.epochs", "budget.bytes", "mixture.tasks", "mixture.corpora", "mixture.weights")
            raise SettingError(f"{message} Remove it.", "repeats", *keys)
        try:
            self.objective.build().raw_length(self.input_length)
        except SettingError as error:
            raise SettingError(str(error), "input_length", *(f"objective.{key}" for key in error.keys)) from None

    @property
    def corpus_names(self) -> list[str]:
        if self.mixture.weights:
            return [name for name, _ in self.mixture.weights]
        return [corpus_name(name) for name in (self.corpus.path, *(self.mixture.corpora or ()))]

    @property
    def shares(self) -> dict[str, float]:
        """Of the corpora whose weight is above 0. Twelve digits make 70 and 30 the same setting as 0.7 and 0.3."""
        weights = self.mixture.weights or ()
        total = sum(weight for _, weight in weights)
        return {name: float(f"{weight / total:.12g}") for name, weight in weights if weight}

    def _check_corpora(self) -> None:
        mixture, names = self.mixture, self.corpus_names
        for name in (name for name, _ in mixture.tokens or () if name not in names):
            message = f'mixture.tokens names "{name}", which is not in the mixture. {suggestion(name, names)}'
            raise SettingError(message, "mixture.tokens", "mixture.weights", "mixture.corpora", "corpus.path")
        if not self.budget.bytes:
            return
        if mixture.tasks:
            message = "a budget in bytes counts only corpora. Remove mixture.tasks, or give steps, tokens or flops."
            raise SettingError(message, "budget.bytes", "mixture.tasks")
        if mixture.tokens:
            message = "a budget in bytes decides how much of each corpus is read. Remove mixture.tokens."
            raise SettingError(message, "budget.bytes", "mixture.tokens")
        if len(names) > 1 and not mixture.weights:
            message = "a budget in bytes must know each corpus's share. Name them in mixture.weights."
            raise SettingError(message, "budget.bytes", "mixture.corpora")


@dataclass(frozen=True)
class Finetuning:
    mixture: TaskMixture = field(default_factory=TaskMixture)
    method: Method = "full"
    """One of full, adapters, lora, gradual_unfreezing."""
    adapter_size: Count = 128
    """The inner width of the adapters, with that method."""
    lora_rank: Count = 8
    """The rank of LoRA's updates, with that method."""
    lora_alpha: Positive = 16.0
    """LoRA's updates are scaled by lora_alpha / lora_rank."""
    lora_modules: tuple[str, ...] | None = None
    """The matrices that LoRA updates, by the ends of their names, such as [q_proj, v_proj]. Unset: all."""
    budget: Budget = field(default_factory=lambda: Budget(steps=2**18))
    batch_size: BatchSize = 128
    """Examples in a step, over all devices."""
    packed: bool = False
    """As in T5, batch_size counts rows of full length, and a step takes the examples that would fill them."""
    micro_batch: Count | None = None
    """The most examples on one device at once; gradients accumulate. Unset: what should fit."""
    input_length: Annotated[int, Range(2, MAX_LENGTH)] | Literal["auto"] = 512
    """Longer inputs lose their tail, in evaluation too."""
    target_length: Annotated[int, Range(2, MAX_LENGTH)] | Literal["auto"] = 512
    """Longer targets lose their tail, in training only."""
    train_limit: Count | None = None
    """Train on a fixed random sample of this many examples."""
    optimizer: OptimizerConfig = field(default_factory=lambda: OptimizerConfig(lr=1e-3, schedule="constant"))
    selection: Selection = field(default_factory=Selection)
    patience: Count | None = 5
    """Training stops after this many checks in a row that found no better checkpoint."""
    scheduled_sampling: Annotated[float, Share(allow_zero=True, allow_one=True)] = 0.0
    """The share of the decoder's inputs that are its own draws. It rises to this from 0."""
    phrasings: Whole | None = None
    """Examples take one of the task's first so many phrasings; 0 is its `input`. Unset: those that the file lists."""
    shots: Shots = 0
    """Solved examples before each input."""
    rationale: bool = True
    """In a task that has a rationale, the model writes it before the answer."""

    def __post_init__(self) -> None:
        check(self)
        if self.budget.bytes:
            message = "a budget in bytes is for pre-training. In epochs, every tokenizer sees the same examples."
            raise SettingError(message, "budget.bytes")


@dataclass(frozen=True)
class Evaluation:
    split: Literal["validation", "test"] = "validation"
    """`validation` or `test`, for all arms."""
    limit: Count | None = None
    """Score a fixed random sample of this many examples."""
    max_length: Annotated[int, Range(1, MAX_LENGTH)] | Literal["auto"] = 128
    """The most tokens in an output."""
    batch_size: Count = 64
    """Examples decoded at once on one device."""
    beams: Annotated[int, Range(1, 256)] = 1
    """The width of beam search; 1 is greedy."""
    length_penalty: Annotated[float, Range(0, 10)] = 0.6
    """Beam search divides a log-probability by ((5 + length) / 6) to this power."""
    rank_labels: bool = False
    """In a task with labels, the prediction is the likeliest label, and not generated text."""
    phrasings: Whole | None = None
    """The score is the mean over the task's first so many phrasings; 0 is its `input`. Unset: as in fine-tuning."""
    shots: Shots | None = None
    """Solved examples before each input. Unset: as in fine-tuning."""
    extrapolate: bool = False
    """A likelihood is of the whole example at once, even beyond the lengths that the model trained on."""

    def __post_init__(self) -> None:
        check(self)


@dataclass(frozen=True)
class EnsembleSettings:
    members: Annotated[int, Range(1, 100)] = 1
    """Models whose logits are averaged."""
    from_: Literal["pretrain", "finetune"] = "pretrain"
    """The first stage that each member has to itself: `pretrain` or `finetune`."""

    def __post_init__(self) -> None:
        check(self, skip="from_")
        if self.from_ not in ("pretrain", "finetune"):
            raise SettingError(f'from is "{self.from_}", but must be pretrain or finetune.', "from")


@dataclass(frozen=True)
class Settings:
    tokenizer: TokenizerSettings = field(default_factory=TokenizerSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    pretrain: Pretraining | None = field(default_factory=Pretraining)
    finetune: Finetuning | None = field(default_factory=Finetuning)
    ensemble: EnsembleSettings = field(default_factory=EnsembleSettings)
    evaluate: Evaluation = field(default_factory=Evaluation)
    keep_overlap: bool = False
    """Training data that repeats scored examples stays, for all arms, to repeat a paper on its published splits."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`fp32`, `bf16`, or `auto`: bf16 on a GPU that has it. The workspace remembers what `auto` first chose."""
    devices: Count | None = None
    """Processes for each run, on each node. Unset: what the run needs."""
    checkpoint_seconds: NonNegative = 300.0
    """Time between checkpoints."""
    checkpoint_activations: bool = False
    """Saves memory by computing each layer's activations again in the backward pass."""
    compile: bool = False
    """Trains our own Transformers through `torch.compile`, which is meant for long runs on a GPU."""
    slurm: dict[str, Any] = field(default_factory=dict)
    """Options for submitit, such as `slurm.partition` or `slurm.gpus_per_node`."""

    def __post_init__(self) -> None:
        check(self)
        if not (self.pretrain or self.finetune or self.model.pretrained):
            message = "with pretrain and finetune both null, nothing is trained. Keep one, or set model.pretrained."
            raise SettingError(message, "pretrain", "finetune")
        if self.ensemble.members > 1 and not (self.finetune or (self.pretrain and self.ensemble.from_ == "pretrain")):
            message = f"an ensemble from {self.ensemble.from_} has no training in which its members could differ."
            raise SettingError(f"{message} Keep that stage.", "ensemble.members", "ensemble.from", "finetune")
        if self.finetune:
            self.model.require_method(self.finetune.method)
        self._check_encoder_only()
        if self.tokenizer.separate and self.model.family.copies:
            message = "pointer_generator copies ids from the input, so both sides need one tokenizer."
            raise SettingError(f"{message} Set tokenizer.separate: false.", "tokenizer.separate", "model.architecture")
        if self.tokenizer.separate and self.pretrain and self.pretrain.mixture.corpus:
            message = "an objective makes inputs and targets from the same tokens, so a corpus needs one tokenizer."
            raise SettingError(f"{message} Set pretrain: null, or tokenizer.separate: false.", "tokenizer.separate")

    def _check_encoder_only(self) -> None:
        generates, of_model = self.model.family.generates, ("model.architecture", "model.pretrained")
        objective = self.pretrain and self.pretrain.mixture.corpus and self.pretrain.objective.name
        if objective in OBJECTIVES and generates == (objective == "masked_lm"):
            message = f"an encoder-only model writes no text, so it cannot take {objective}; use masked_lm."
            if generates:
                message = f"masked_lm is for an encoder-only model, so {self.model.architecture} must use bert_style."
            raise SettingError(message, "pretrain.objective.name", *of_model)
        if not generates and self.ensemble.members > 1:
            raise SettingError("only models that generate form an ensemble. Remove it.", "ensemble.members", *of_model)


def require_encoding(encoding: str) -> None:
    try:
        codecs.lookup(encoding)
        "".encode(encoding)
    except (LookupError, ValueError):
        raise SettingError(f'unknown encoding "{encoding}". Try utf-8, cp1252 or utf-16.', "encoding") from None

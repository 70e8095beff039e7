"""Warnings about settings that were typed, but that an arm does not get."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from benchmark.data.catalogue.tasks import BENCHMARKS, TASKS
from benchmark.experiment.arms import Arm
from benchmark.settings.document import Node
from benchmark.settings.keys import STAGES, Layer, Times, for_one_task
from benchmark.settings.sections import OF_MIXED_TASKS, Pretraining, Settings, TokenizerSettings, corpus_name
from lightning_modules.config.checks import suggestion

_MOST_NAMES = 5
# By the tokenizer, and by prediction.
_READ_WITHOUT_THEIR_STAGE = (
    "pretrain.corpus.path",
    "pretrain.corpus.text",
    "pretrain.corpus.encoding",
    "pretrain.corpus.sample",
    "finetune.input_length",
    "finetune.phrasings",
    "finetune.shots",
    "finetune.rationale",
)
_READ_BY_MULTI_TASK_PRETRAINING = (*OF_MIXED_TASKS, "finetune.selection.")
_BY_CORPUS = ("pretrain.mixture.corpora", "pretrain.mixture.weights", "pretrain.mixture.tokens")
_OF_CORPORA = ("pretrain.objective.", "pretrain.input_length", "pretrain.length_warmup", *_BY_CORPUS)
_OF_DECODING = ("finetune.shots", "finetune.rationale", "evaluate.shots", "evaluate.beams", "evaluate.rank_labels")
_OF_CHECKS = (
    "finetune.patience",
    *(f"finetune.selection.{key}" for key in ("by", "checks", "every", "limit", "start")),
)


def beaten(flags: Sequence[Layer], arms: Sequence[Arm], searched: Collection[str]) -> Iterator[str]:
    """What `--set` gave, and an arm or the search replaces."""
    for layer in flags:
        for key, (_, node) in layer.items():
            setting = found[1] if (found := for_one_task(key)) else key
            if setting in searched:
                yield node.message("has no effect, because tune searches this setting.")
            elif names := [arm.name for arm in arms if _loses(arm, setting, node)]:
                yield node.message(f"does not reach these arms, whose own settings win: {some_of(names)}.")


def dropped(written: Sequence[Layer], arms: Sequence[Arm]) -> Iterator[str]:
    """What the file set for all arms, and an arm loses by naming another objective or optimizer."""
    before = arms[0].before_changes()
    for layer in written:
        for key, (_, node) in layer.items():
            in_force = key in before and before[key].node is node
            is_option = key.rpartition(".")[0].endswith((".objective", ".optimizer"))
            if in_force and is_option and (names := [arm.name for arm in arms if key not in arm.stacked]):
                yield node.message(
                    f"{key} does not reach these arms, which name another {key.split('.')[1]}: {some_of(names)}. "
                    "Set it in them, if they should have it."
                )


def inert(for_all: Sequence[Layer], arms: Sequence[Arm]) -> Iterator[str]:
    """What none of the arms that it was given to can use."""
    reasons: dict[str, set[str | None]] = defaultdict(set)
    for arm in arms:
        for layer in (*for_all, *arm.changes):
            for key, (_, node) in layer.items():
                reasons[node.message(key)].add(_why_unused(key, arm.settings))
    yield from (f"{what} has no effect: {min(map(str, why))}." for what, why in reasons.items() if None not in why)


def check_task_names(layers: Iterable[Layer], tasks: Collection[str]) -> None:
    """Of `for_task`. One of the catalogue may be absent, as at another scale."""
    known = [*tasks, *TASKS, *BENCHMARKS]
    for key, (_, node) in (item for layer in layers for item in layer.items()):
        if (found := for_one_task(key)) and found[0] not in map(str.lower, known):
            raise node.error(f'for_task: unknown task "{found[0]}". {suggestion(found[0], known)}')


def some_of(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMES]) + ", ..." * (len(names) > _MOST_NAMES)


def _loses(arm: Arm, key: str, flag: Node) -> bool:
    """As a whole or for some task, the arm has neither the flag's value nor a multiple of it."""
    multiples = [each.node for layer in arm.changes for each in layer.values() if isinstance(each.value, Times)]
    for task in (None, *arm.tasks):
        before, after = arm.before_changes(task), arm.stacked_for(task) if task else arm.stacked
        if given := next((name for name, kept in before.items() if kept.node is flag and name.startswith(key)), None):
            kept = after.get(given)
            if not kept or not (kept.value == before[given].value or any(node is kept.node for node in multiples)):
                return True
    return False


def _why_unused(key: str, settings: Settings) -> str | None:
    section, dot, _ = key.partition(".")
    pretrain, finetune = settings.pretrain, settings.finetune
    if section in STAGES and dot and getattr(settings, section) is None:
        is_multi_task = pretrain and pretrain.mixture.tasks and key.startswith(_READ_BY_MULTI_TASK_PRETRAINING)
        return None if is_multi_task or key in _READ_WITHOUT_THEIR_STAGE else f"{section} is null"
    if pretrain and not pretrain.mixture.corpus and key.startswith(_OF_CORPORA):
        return "pretrain.mixture.corpus is false"
    if pretrain and (why := _why_unused_by_mixture(key, pretrain)):
        return why
    if pretrain and not pretrain.corpus.clean and key == "pretrain.corpus.bad_words":
        return "pretrain.corpus.clean is false"
    if finetune and finetune.method != "adapters" and key == "finetune.adapter_size":
        return "finetune.method is not adapters"
    if finetune and finetune.method != "lora" and key.startswith("finetune.lora_"):
        return "finetune.method is not lora"
    if key in _OF_DECODING and not settings.model.family.generates:
        return "an encoder-only model writes no text"
    if finetune and finetune.method == "gradual_unfreezing" and key == "finetune.patience" and finetune.patience:
        return "gradual unfreezing never stops early"
    if finetune and finetune.selection.split == "last" and key.startswith(_OF_CHECKS):
        return "finetune.selection is last"
    if key == "evaluate.length_penalty" and settings.evaluate.beams == 1:
        return "evaluate.beams is 1"
    if key == "ensemble.from" and settings.ensemble.members == 1:
        return "ensemble.members is 1"
    if section == "tokenizer":
        return _why_unused_by_tokenizer(key.removeprefix("tokenizer."), settings.tokenizer)
    model = settings.model
    if section == "model" and key.removeprefix("model.") in model.ignored:
        part = "encoder" if key == "model.encoder_layers" else "such part"
        return f"{model.architecture} has no {part}"
    if key == "model.chat_template" and not model.pretrained:
        return "model.pretrained is not set"
    if key == "model.max_positions" and not model.plugin and model.positions != "learned":
        return "model.positions is not learned"
    return None


def _why_unused_by_mixture(key: str, pretrain: Pretraining) -> str | None:
    mixture = pretrain.mixture
    if key == "pretrain.corpus.tokens" and pretrain.budget.bytes:
        return "a budget in bytes decides how much is read"
    if key in ("pretrain.corpus.path", "pretrain.corpus.clean"):
        is_named = corpus_name(pretrain.corpus.path) in pretrain.corpus_names
        return None if is_named else f"pretrain.mixture.weights does not name {pretrain.corpus.path}"
    if key == "pretrain.mixture.corpora" and not {*map(corpus_name, mixture.corpora or ())} <= {*pretrain.corpus_names}:
        return "pretrain.mixture.weights names the corpora"
    if mixture.tasks or not key.startswith("pretrain.mixture.") or key in _BY_CORPUS:
        return None
    if mixture.weights:
        return "pretrain.mixture.weights gives the shares"
    return None if mixture.corpora else "pretrain.mixture has no tasks"


def _why_unused_by_tokenizer(key: str, tokenizer: TokenizerSettings) -> str | None:
    if key.startswith("source."):
        if not tokenizer.separate:
            return "tokenizer.separate is false"
        return _why_untrained(key.removeprefix("source."), tokenizer.of_source())
    if key == "train_on" and tokenizer.separate and tokenizer.train_on == "corpus":
        return "separate tokenizers learn from the tasks"
    if tokenizer.separate and not _why_untrained(key, tokenizer.of_source()):
        return None
    return _why_untrained(key, tokenizer)


def _why_untrained(key: str, tokenizer: TokenizerSettings) -> str | None:
    if key in ("pretrained", "separate"):
        return None
    if tokenizer.pretrained:
        return "tokenizer.pretrained is not trained"
    return (
        "the bytes tokenizer is not trained" if tokenizer.kind == "bytes" and key not in ("kind", "lowercase") else None
    )

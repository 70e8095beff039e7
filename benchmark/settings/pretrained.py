"""What `model.pretrained` does to the other settings."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from benchmark.data.pretrained_model import PretrainedModel, find_pretrained
from benchmark.errors import blamed_on
from benchmark.settings.keys import FOR_TASK, Assignment, ByMethod, Layer, for_one_task
from benchmark.settings.sections import AUTO, Settings
from lightning_modules.config.huggingface import HuggingFaceSpec

_KEY = "model.pretrained"
_CHAT = "model.chat_template"
_FREE = (_KEY, _CHAT, "model.dropout", "model.z_loss")
_OBJECTIVE = "pretrain.objective.name"
# A scale's lengths count the tokens of its own tokenizer, and its rates are for weights that start at random.
_FROM_SCRATCH = (
    "model.",
    "tokenizer.",
    "pretrain.length_warmup",
    "pretrain.optimizer.",
    "finetune.optimizer.",
    "finetune.input_length",
    "finetune.target_length",
    "evaluate.max_length",
)
_FURTHER_PRETRAINING = {"pretrain.optimizer.lr": 1e-3, "pretrain.optimizer.schedule": "constant"}
_FINETUNING = {
    "model.z_loss": 0.0,  # a model that was trained without it has large logits, which it would pull down
    "finetune.optimizer.name": "adamw",
    "finetune.optimizer.schedule": "linear",
    "finetune.optimizer.warmup_steps": 10,
    "finetune.optimizer.clip": 1.0,
    "finetune.selection.start": True,  # a few examples can only harm a model that knows the task already
}
# From the search in docs/pretrained_models.md. T5's weights are far larger than the others', and so take larger steps.
_RATES_OF_T5 = {"full": 3e-4, "lora": 3e-3, "adapters": 1e-3}
_RATES = {"full": 6e-5, "lora": 1e-3, "adapters": 3e-4}
_WIDEST_SEARCHED = 768
_FOR_OWN_TASKS = {"finetune.budget.epochs": 3.0, "finetune.budget.min_steps": 100, "finetune.batch_size": 16}
_DEFAULTS = Settings()


class _Unasked(Assignment):
    """Turns off the pre-training that only the scale describes."""


def named(layers: Sequence[Layer]) -> PretrainedModel | None:
    return pretrained_model({key: layer[key] for layer in layers for key in (_KEY, _CHAT) if key in layer})


def asks_for_pretraining(layers: Sequence[Layer]) -> bool:
    """Or speaks of it at all, and so decides by itself."""
    return any(key.partition(".")[0] == "pretrain" for layer in layers for key in layer)


def skips_pretraining_unasked(stacked: Layer) -> bool:
    return isinstance(stacked.get("pretrain"), _Unasked)


def unnamed(layers: Sequence[Layer]) -> list[Layer]:
    """For an arm that sets it to null again, and so keeps the scale's sizes."""
    return [{key: assignment for key, assignment in layer.items() if key != _KEY} for layer in layers]


def brings(key: str) -> bool:
    return key.startswith(("model.", "tokenizer.")) and key not in _FREE


def suited(scale: Layer, model: PretrainedModel, pretrains: bool) -> Layer:
    """The scale, with a pretrained model's own defaults."""
    node = scale["tasks"].node
    settings = {key: found[1] if (found := for_one_task(key)) else key for key in scale}
    kept = {key: assignment for key, assignment in scale.items() if not settings[key].startswith(_FROM_SCRATCH)}
    own = _FURTHER_PRETRAINING | _FINETUNING | {"finetune.optimizer.lr": _rates(model)}
    kept |= {key: Assignment(value, node) for key, value in own.items()}
    return kept if pretrains else kept | {"pretrain": _Unasked(None, node)}


def budgets(scale: Layer, own_tasks: Collection[str], all_are_own: bool) -> Layer:
    """To follow the scale, whose steps and batches are measured for the catalogue's tasks and not for the user's."""
    prefixes = [f"{FOR_TASK}.{name.lower()}." for name in own_tasks] + [""] * all_are_own
    node = scale["tasks"].node
    return {prefix + key: Assignment(value, node) for prefix in prefixes for key, value in _FOR_OWN_TASKS.items()}


def _rates(model: PretrainedModel) -> ByMethod:
    """With Adam, a step changes a layer's output in proportion to its width, so a wider model takes smaller ones."""
    sizes: dict[str, Any] = dict(model.sizes)
    is_like_t5 = not model.huggingface or "t5" in model.huggingface.definition["model_type"]
    rates, width = _RATES_OF_T5 if is_like_t5 else _RATES, sizes.get("d_model", _DEFAULTS.model.d_model)
    rates = {method: float(f"{rate * min(1, _WIDEST_SEARCHED / width):.2g}") for method, rate in rates.items()}
    return ByMethod(rates | {"gradual_unfreezing": rates["full"]})


def pretrained_model(stacked: Layer) -> PretrainedModel | None:
    if _KEY not in stacked or stacked[_KEY].value is None:
        return None
    name, node = stacked[_KEY]
    for key in filter(brings, stacked):
        raise stacked[key].node.error(f"{key} cannot be set, because {_KEY} at {node.place} brings its own. Remove it.")
    with blamed_on(node.message(_KEY)):
        return find_pretrained(name.strip(), node.folder, _CHAT not in stacked or stacked[_CHAT].value)


def fitted(stacked: Layer) -> Layer:
    """With the objective that the model was made for, unless one is named, and lengths that its positions allow."""
    model = pretrained_model(stacked)
    if not (blamed := stacked.get(_KEY if model else "model.architecture")):
        return stacked
    architecture = dict(model.sizes).get("architecture") if model else blamed.value
    objective, fitting = stacked.get(_OBJECTIVE), dict(stacked)
    if architecture == "encoder_only" and (not objective or objective.value == "bert_style"):
        fitting[_OBJECTIVE] = Assignment("masked_lm", (objective or blamed).node)
    elif model and not objective and (model.sentinels <= 1 or (model.wrapped and architecture == "decoder_only")):
        is_like_bart = model.sentinels and architecture == "encoder_decoder"
        fitting[_OBJECTIVE] = Assignment("bart" if is_like_bart else "lm", blamed.node)
    if model and (huggingface := model.huggingface) and huggingface.positions:
        lengths = _lengths(fitting, huggingface, architecture == "decoder_only")
        fitting |= {key: Assignment(length, stacked.get(key, blamed).node) for key, length in lengths}
    return fitting


def _lengths(stacked: Layer, huggingface: HuggingFaceSpec, shares_positions: bool) -> Iterator[tuple[str, int]]:
    """A default gives way, and so does a length that only the model's special tokens push past its positions."""
    positions, framing = huggingface.positions or 0, huggingface.framing
    frame = max(len(framing.before) + len(framing.after), len(framing.start)) - 1  # our lengths count one of them

    def fit(key: str, room: int, default_room: int | None = None) -> tuple[str, int]:
        section, name = key.split(".")
        if key in stacked and stacked[key].value == AUTO:
            return key, default_room or room
        if key not in stacked:
            return key, min(getattr(getattr(_DEFAULTS, section), name), default_room or room)
        if stacked[key].value > room + frame and section not in stacked:
            raise stacked[key].node.error(
                f"{key} is {stacked[key].value}, but the model's {positions:,} positions leave room for {room}."
            )
        return key, min(stacked[key].value, room)

    room = positions - frame
    reads_twice = shares_positions and stacked[_OBJECTIVE].value not in ("lm", "prefix_lm")
    yield fit("pretrain.input_length", room // (1 + reads_twice))
    yield (input := fit("finetune.input_length", room - 2 * shares_positions, room // (1 + shares_positions)))
    if framing.start:
        yield from (
            fit(key, room - input[1] * shares_positions) for key in ("finetune.target_length", "evaluate.max_length")
        )

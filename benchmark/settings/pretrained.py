"""What `model.pretrained` does to the other settings."""

from collections.abc import Iterator, Sequence

from benchmark.data.pretrained_model import PretrainedModel, find_pretrained
from benchmark.errors import blamed_on
from benchmark.settings.keys import Assignment, Layer, for_one_task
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
_DEFAULTS = Settings()


def is_named(layers: Sequence[Layer]) -> bool:
    named = [layer[_KEY].value for layer in layers if _KEY in layer]
    return bool(named and named[-1])


def unnamed(layers: Sequence[Layer]) -> list[Layer]:
    """For an arm that sets it to null again, and so keeps the scale's sizes."""
    return [{key: assignment for key, assignment in layer.items() if key != _KEY} for layer in layers]


def brings(key: str) -> bool:
    return key.startswith(("model.", "tokenizer.")) and key not in _FREE


def suited(scale: Layer) -> Layer:
    """The scale for a pretrained model, which goes on at the rate of T5's fine-tuning."""
    node = scale["tasks"].node
    settings = {key: found[1] if (found := for_one_task(key)) else key for key in scale}
    kept = {key: assignment for key, assignment in scale.items() if not settings[key].startswith(_FROM_SCRATCH)}
    return kept | {key: Assignment(value, node) for key, value in _FURTHER_PRETRAINING.items()}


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
    named, fitting = stacked.get(_OBJECTIVE), dict(stacked)
    if architecture == "encoder_only" and (not named or named.value == "bert_style"):
        fitting[_OBJECTIVE] = Assignment("masked_lm", (named or blamed).node)
    elif model and not named and (model.sentinels <= 1 or (model.wrapped and architecture == "decoder_only")):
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

"""What `model.pretrained` does to the other settings."""

from collections.abc import Sequence

from benchmark.data.reading import blamed_on
from benchmark.data.released import Released, find_released
from benchmark.experiment.schema import Assignment, Layer

_KEY = "model.pretrained"
_FREE = (_KEY, "model.dropout", "model.z_loss")
# A scale's lengths count the tokens of its own tokenizer, and its rates are for weights that start at random.
_FROM_SCRATCH = (
    "model.",
    "tokenizer.",
    "pretrain.optimizer.",
    "finetune.optimizer.",
    "finetune.input_length",
    "finetune.target_length",
    "evaluate.max_length",
)
_FURTHER_PRETRAINING = {"pretrain.optimizer.lr": 1e-3, "pretrain.optimizer.schedule": "constant"}


def is_named(layers: Sequence[Layer]) -> bool:
    named = [layer[_KEY].value for layer in layers if _KEY in layer]
    return bool(named and named[-1])


def unnamed(layers: Sequence[Layer]) -> list[Layer]:
    """For an arm that sets it to null again, and so keeps the scale's sizes."""
    return [{key: assignment for key, assignment in layer.items() if key != _KEY} for layer in layers]


def brings(key: str) -> bool:
    return key.startswith(("model.", "tokenizer.")) and key not in _FREE


def suited(scale: Layer) -> Layer:
    """The scale for a released model, which goes on at the rate of T5's fine-tuning."""
    node = scale["tasks"].node
    kept = {key: assignment for key, assignment in scale.items() if not key.startswith(_FROM_SCRATCH)}
    return kept | {key: Assignment(value, node) for key, value in _FURTHER_PRETRAINING.items()}


def released(stacked: Layer) -> Released | None:
    if _KEY not in stacked or stacked[_KEY].value is None:
        return None
    name, node = stacked[_KEY]
    for key in filter(brings, stacked):
        raise stacked[key].node.error(f"{key} cannot be set, because {_KEY} at {node.place} brings its own. Remove it.")
    with blamed_on(node.message(_KEY)):
        return find_released(name.strip(), node.folder)

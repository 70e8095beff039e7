"""Which weights each fine-tuning method leaves alone."""

from torch import nn

from lightning_modules.architectures.architecture import Architecture
from lightning_modules.lora import updates
from lightning_modules.transformer.feed_forward import Adapter


def freeze_all_but_adapters_and_norms(model: Architecture) -> None:
    # Each model of transformers has a class of its own for its norm.
    trained = [each for each in model.modules() if isinstance(each, Adapter) or type(each).__name__.endswith("Norm")]
    _freeze_all_but(model, trained)


def freeze_all_but_lora(model: Architecture) -> None:
    _freeze_all_but(model, [part for layer in updates(model) for part in (layer.lora_A, layer.lora_B)])


def _freeze_all_but(model: Architecture, trained: list[nn.Module]) -> None:
    """Heads start at random, so they always train."""
    model.requires_grad_(False)
    for module in trained:
        module.requires_grad_(True)
    for parameter in model.head_parameters():
        parameter.requires_grad_(True)


def still_frozen(model: Architecture, step: int, steps: int) -> list[nn.Parameter]:
    """What gradual unfreezing has not yet freed at `step`, which counts from 0. The embeddings are never frozen.

    The deepest stack has one phase for each layer, and each phase frees one more from the top of every stack. With
    fewer steps than phases some are skipped, so that the last step always trains everything.
    """
    stacks = model.layers_from_top()
    free = -(-(step + 1) * max(map(len, stacks)) // steps)
    return [parameter for layers in stacks for layer in layers[free:] for parameter in layer]

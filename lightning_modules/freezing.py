"""Which weights each fine-tuning method leaves alone."""

from torch import nn

from lightning_modules.transformer.feed_forward import Adapter
from lightning_modules.transformer.norm import RMSNorm
from lightning_modules.transformer.stack import Stack


def freeze_all_but_adapters_and_norms(model: nn.Module) -> None:
    model.requires_grad_(False)
    for module in model.modules():
        if isinstance(module, Adapter | RMSNorm):
            module.requires_grad_(True)


def still_frozen(model: nn.Module, step: int, steps: int) -> list[nn.Parameter]:
    """What gradual unfreezing has not yet freed at `step`, which counts from 0. The embeddings are never frozen.

    The deepest stack has one phase for each layer, and each phase frees one more from the top of every stack. With
    fewer steps than phases some are skipped, so that the last step always trains everything.
    """
    stacks = [module.layers_from_top() for module in model.children() if isinstance(module, Stack)]
    free = -(-(step + 1) * max(map(len, stacks)) // steps)
    return [parameter for layers in stacks for layer in layers[free:] for parameter in layer]

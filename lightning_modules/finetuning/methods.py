"""Which weights each fine-tuning method adds and trains, and how a model loads weights that lack those.

LoRA (Hu et al. 2022) goes through peft: each matrix of the layers gets a trained update of low rank.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from lightning_modules.architectures.architecture import Architecture
from lightning_modules.transformer.blocks.feed_forward import Adapter


def add_lora(model: Architecture, rank: int, alpha: float, modules: Sequence[str] | None = None) -> None:
    """It adds nothing until it is trained."""
    from peft import LoraConfig
    from peft.tuners.lora import LoraModel

    matrices = model.lora_matrices(modules)
    # GPT-2 stores its matrices transposed.
    transposed = not all(isinstance(matrix, nn.Linear) for matrix in matrices.values())
    settings: Any = {"r": rank, "lora_alpha": alpha, "target_modules": [*matrices], "fan_in_fan_out": transposed}
    # peft would take our `config` for one of transformers.
    holder: Any = nn.Module()
    holder._modules = model._modules
    LoraModel(holder, LoraConfig(**settings), "default")


def lora_layers(model: nn.Module) -> list[Any]:
    """peft's layers, each of which holds a matrix and its update."""
    return [module for module in model.modules() if hasattr(module, "lora_A")]


def merged_weights(model: nn.Module) -> dict[str, Tensor]:
    """The weights of the same model without LoRA, on the CPU. The model itself stays as it is."""
    merged = {
        layer.base_layer.weight: layer.base_layer.weight.detach() + layer.get_delta_weight("default").detach()
        for layer in lora_layers(model)
    }
    kept = {name: weights for name, weights in model.state_dict(keep_vars=True).items() if ".lora_" not in name}
    # One copy of each, so that what is shared is stored once.
    copies = {weights: merged.get(weights, weights).detach().cpu() for weights in set(kept.values())}
    return {name.replace(".base_layer.", "."): copies[weights] for name, weights in kept.items()}


def freeze_all_but_adapters_and_norms(model: Architecture) -> None:
    # Each model of transformers has a class of its own for its norm.
    trained = [each for each in model.modules() if isinstance(each, Adapter) or type(each).__name__.endswith("Norm")]
    _freeze_all_but(model, trained)


def freeze_all_but_lora(model: Architecture) -> None:
    _freeze_all_but(model, [part for layer in lora_layers(model) for part in (layer.lora_A, layer.lora_B)])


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


def load_weights(model: Architecture, given: Mapping[str, Tensor]) -> None:
    """All else must fit exactly. What they lack stays as it was drawn, and heads that the model lacks are left out."""
    own = model.state_dict()
    renamed = {name.replace(".base_layer.", "."): name for name in own}  # peft moves each matrix there
    weights = {renamed.get(name, name): each for name, each in given.items() if name in own or _head(name) is None}
    _require_sharing(model, weights)
    new = {_addition(name) for name in own} - {_addition(name) for name in weights} - {None}
    missing, unexpected = model.load_state_dict(weights, strict=False)
    if missing := [name for name in missing if _addition(name) not in new]:
        raise RuntimeError(f"Missing key(s) in the weights, such as {missing[0]}")
    if unexpected:
        raise RuntimeError(f"Unexpected key(s) in the weights, such as {unexpected[0]}")
    model.check()


def _require_sharing(model: Architecture, weights: Mapping[str, Tensor]) -> None:
    """Shared stacks have the names of separate ones, so torch would let the decoder's weights replace the encoder's."""
    first_names = {parameter: name for name, parameter in model.named_parameters()}
    for name, parameter in list(model.named_parameters(remove_duplicate=False)):
        first = first_names[parameter]
        differs = name != first and name in weights and first in weights and not weights[name].equal(weights[first])
        if differs and not model.untie(name):
            raise RuntimeError(f"the model shares {first} with {name}, but the weights given for the two differ")


def _head(name: str) -> str | None:
    return name.split(".")[1] if name.startswith("heads.") else None


def _addition(name: str) -> str | None:
    """What a stage added to the model, if that weight is part of one."""
    return next((mark for mark in (".lora_", ".adapter.") if mark in name), None) or _head(name)

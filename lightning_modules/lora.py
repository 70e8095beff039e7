"""LoRA (Hu et al. 2022), through peft: each matrix of the layers gets a trained update of low rank."""

from typing import Any

from torch import Tensor, nn

from lightning_modules.architectures.architecture import Architecture


def add_lora(model: Architecture, rank: int, alpha: float) -> None:
    """It adds nothing until it is trained."""
    from peft import LoraConfig
    from peft.tuners.lora import LoraModel

    matrices = set(model.layer_matrices())
    names = [name for name, module in model.named_modules() if module in matrices]
    # GPT-2 stores its matrices transposed.
    transposed = not all(isinstance(matrix, nn.Linear) for matrix in matrices)
    settings: Any = {"r": rank, "lora_alpha": alpha, "target_modules": names, "fan_in_fan_out": transposed}
    # peft would take our `config` for one of transformers.
    holder: Any = nn.Module()
    holder._modules = model._modules
    LoraModel(holder, LoraConfig(**settings), "default")


def updates(model: nn.Module) -> list[Any]:
    """peft's layers, each of which holds a matrix and its update."""
    return [module for module in model.modules() if hasattr(module, "lora_A")]


def merged_weights(model: nn.Module) -> dict[str, Tensor]:
    """The weights of the same model without LoRA, on the CPU. The model itself stays as it is."""
    merged = {
        layer.base_layer.weight: layer.base_layer.weight.detach() + layer.get_delta_weight("default").detach()
        for layer in updates(model)
    }
    kept = {name: weights for name, weights in model.state_dict(keep_vars=True).items() if ".lora_" not in name}
    # One copy of each, so that what is shared is stored once.
    copies = {weights: merged.get(weights, weights).detach().cpu() for weights in set(kept.values())}
    return {name.replace(".base_layer.", "."): copies[weights] for name, weights in kept.items()}

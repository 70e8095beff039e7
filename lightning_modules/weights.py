"""Loads weights into a model that may have other adapters, updates or heads than the one that they come from."""

from collections.abc import Mapping

from torch import Tensor

from lightning_modules.architectures.architecture import Architecture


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

"""An optimizer: `finetune.optimizer: {name: signum.py:Signum, lr: 0.003, momentum: 0.8}`."""

from collections.abc import Callable, Iterable
from typing import Any

import torch


class Signum(torch.optim.Optimizer):
    """Steps by the sign of the gradient's running mean (Bernstein et al. 2018)."""

    def __init__(self, params: Iterable[Any], lr: float, momentum: float = 0.9) -> None:
        super().__init__(params, {"lr": lr, "momentum": momentum, "weight_decay": 0.0})

    def step(self, closure: Callable[[], Any]) -> Any:
        loss = closure()  # Lightning computes the gradients in here
        with torch.no_grad():
            for group in self.param_groups:
                for weights in (each for each in group["params"] if each.grad is not None):
                    mean = self.state[weights].setdefault("mean", torch.zeros_like(weights))
                    mean.lerp_(weights.grad, 1 - group["momentum"])
                    weights.sub_(mean.sign() + group["weight_decay"] * weights, alpha=group["lr"])
        return loss

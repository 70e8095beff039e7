"""Muon (Jordan et al. 2024) for matrices, with AdamW for the other parameters.

`torch.optim.Muon` works on one matrix at a time, in bf16, which many CPUs only emulate. This one takes all matrices
of a shape at once, in fp32 on a CPU.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ_STEPS = 5
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.AdamW):
    """Groups with `orthogonalize=True` get Muon's update, and the others AdamW's. Gradients are overwritten."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        groups = self.param_groups
        self._update_matrices([group for group in groups if group.get("orthogonalize")])
        self.param_groups = [group for group in groups if not group.get("orthogonalize")]
        try:
            super().step()
        finally:
            self.param_groups = groups
        return loss

    def __setstate__(self, state: dict[str, Any]) -> None:
        # AdamW's own expects a step count in every parameter's state.
        torch.optim.Optimizer.__setstate__(self, state)

    @torch.no_grad()
    def _update_matrices(self, groups: list[dict[str, Any]]) -> None:
        alike: dict[tuple[int, ...], list[tuple[Tensor, dict[str, Any]]]] = defaultdict(list)
        for group in groups:
            for matrix in group["params"]:
                if matrix.grad is not None:
                    alike[tuple(sorted(matrix.shape))].append((matrix, group))
                    if not self.state[matrix]:
                        self.state[matrix]["momentum"] = torch.zeros_like(matrix)
        for members in alike.values():
            matrices: list[Any] = [matrix for matrix, _ in members]
            gradients = [matrix.grad for matrix in matrices]
            momenta = [self.state[matrix]["momentum"] for matrix in matrices]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            torch._foreach_lerp_(gradients, momenta, MOMENTUM)
            wide = _orthogonalize(torch.stack([_wide(gradient) for gradient in gradients]))
            for (matrix, group), update in zip(members, wide, strict=True):
                rate = group["lr"] * max(1, matrix.shape[0] / matrix.shape[1]) ** 0.5
                _wide(matrix.mul_(1 - group["lr"] * group["weight_decay"])).sub_(update, alpha=rate)


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Push the singular values of each matrix, which is no taller than wide, towards 1."""
    wide = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    if wide.is_cuda:
        wide = wide.bfloat16()
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = torch.bmm(wide, wide.mT)
        wide = torch.baddbmm(wide, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), wide, beta=linear)
    return wide.to(matrices.dtype)

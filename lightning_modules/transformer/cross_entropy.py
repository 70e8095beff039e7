"""The output layer and its loss as one operation."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

# A CPU wants a chunk's logits in its cache; a GPU wants few, large kernels.
CPU_CHUNK_TOKENS = 256
GPU_CHUNK_TOKENS = 4096


def cross_entropy(hidden_ND: Tensor, output_VD: Tensor, labels_N: Tensor, z_loss: float) -> tuple[Tensor, Tensor]:
    """For the logits `hidden @ output.T`: the summed loss with its z-loss term, and the same without it, detached."""
    return _ChunkedCrossEntropy.apply(hidden_ND, output_VD, labels_N, z_loss)


class _ChunkedCrossEntropy(torch.autograd.Function):
    """Takes each chunk's gradients while its logits are at hand, so the logits of a whole batch never exist."""

    @staticmethod
    def forward(ctx: Any, hidden_ND: Tensor, output_VD: Tensor, labels_N: Tensor, z_loss: float) -> Any:
        hidden_gradient_ND = torch.empty_like(hidden_ND)
        output_gradient_VD = torch.zeros_like(output_VD) if ctx.needs_input_grad[1] else None
        log_normalisers, label_logits = [], []
        size = CPU_CHUNK_TOKENS if hidden_ND.is_cpu else GPU_CHUNK_TOKENS
        for start in range(0, len(labels_N), size):
            chunk = slice(start, start + size)
            hidden_MD, labels_M1 = hidden_ND[chunk], labels_N[chunk, None]
            # Autocast may lower the three matrix products; all else keeps the precision of the weights.
            logits_MV = hidden_MD @ output_VD.T
            chances_MV = logits_MV.softmax(-1, dtype=output_VD.dtype)
            # Any token's logit less its log-probability is the log-normaliser, and the likeliest cannot underflow.
            log_normaliser_M1 = logits_MV.amax(-1, keepdim=True) - chances_MV.amax(-1, keepdim=True).log()
            log_normalisers.append(log_normaliser_M1)
            label_logits.append(logits_MV.gather(1, labels_M1))

            gradient_MV = chances_MV.mul_(1 + 2 * z_loss * log_normaliser_M1)
            gradient_MV = gradient_MV.scatter_(1, labels_M1, gradient_MV.gather(1, labels_M1) - 1).to(logits_MV.dtype)
            hidden_gradient_ND[chunk] = gradient_MV @ output_VD
            if output_gradient_VD is not None:
                output_gradient_VD += gradient_MV.T @ hidden_MD
        log_normaliser_N1 = torch.cat(log_normalisers)
        nll = (log_normaliser_N1 - torch.cat(label_logits)).sum()
        ctx.save_for_backward(hidden_gradient_ND, output_gradient_VD)
        ctx.mark_non_differentiable(nll)
        return nll + z_loss * log_normaliser_N1.square().sum(), nll

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> Any:
        hidden_gradient_ND, output_gradient_VD = ctx.saved_tensors
        return (
            hidden_gradient_ND * scale,
            None if output_gradient_VD is None else output_gradient_VD * scale,
            None,
            None,
        )

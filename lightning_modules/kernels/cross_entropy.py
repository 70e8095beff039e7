"""The output layer and its loss as one operation."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from lightning_modules.kernels.attention import suits_triton
from lightning_modules.kernels.linear import linear, round_rows, uses_onednn, weight_gradient, with_rows

# A CPU wants a chunk's logits in its cache; a GPU wants few, large kernels.
CPU_CHUNK_TOKENS = 256
GPU_CHUNK_TOKENS = 4096


def cross_entropy(
    hidden_ND: Tensor,
    output_VD: Tensor,
    labels_N: Tensor,
    z_loss: float,
    bias_V: Tensor | None = None,
    may_compile: bool = False,
) -> tuple[Tensor, Tensor]:
    """For the logits `hidden @ output.T + bias`: the summed loss with its z-loss term, and without it, detached."""
    return _ChunkedCrossEntropy.apply(hidden_ND, output_VD, bias_V, labels_N, z_loss, may_compile)


class _ChunkedCrossEntropy(torch.autograd.Function):
    """Takes each chunk's gradients while its logits are at hand, so the logits of a whole batch never exist."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden_ND: Tensor,
        output_VD: Tensor,
        bias_V: Tensor | None,
        labels_N: Tensor,
        z_loss: float,
        may_compile: bool,
    ) -> Any:
        hidden_gradient_ND = torch.empty_like(hidden_ND)
        output_gradient_VD = None
        bias_gradient_V = None if bias_V is None else torch.zeros_like(bias_V)
        log_normalisers, label_logits = [], []
        size = CPU_CHUNK_TOKENS if hidden_ND.is_cpu else GPU_CHUNK_TOKENS
        for start in range(0, len(labels_N), size):
            chunk = slice(start, start + size)
            hidden_MD, labels_M1 = hidden_ND[chunk], labels_N[chunk, None]
            tokens = len(labels_M1)
            hidden_MD = with_rows(hidden_MD, round_rows(tokens) if uses_onednn(hidden_MD, len(output_VD)) else tokens)
            # Autocast may lower the three matrix products; all else keeps the precision of the weights.
            gradient_MV = linear(hidden_MD, output_VD, bias_V)
            label_logits.append(gradient_MV.gather(1, labels_M1))
            if may_compile and suits_triton(gradient_MV):
                from lightning_modules.kernels.gpu_cross_entropy import turn_into_gradient

                log_normalisers.append(turn_into_gradient(gradient_MV, labels_M1, z_loss))
            else:
                log_normalisers.append(_turn_into_gradient(gradient_MV[:tokens], labels_M1, z_loss, output_VD.dtype))
            gradient_MV[tokens:] = 0
            hidden_gradient_ND[chunk] = linear(gradient_MV, output_VD.T)[:tokens]
            if ctx.needs_input_grad[1]:
                part_VD = weight_gradient(gradient_MV, hidden_MD).to(output_VD.dtype)
                output_gradient_VD = part_VD if output_gradient_VD is None else output_gradient_VD.add_(part_VD)
            if bias_gradient_V is not None:
                bias_gradient_V += gradient_MV.sum(0)
        log_normaliser_N1 = torch.cat(log_normalisers)
        nll = (log_normaliser_N1 - torch.cat(label_logits)).sum()
        ctx.gradients = hidden_gradient_ND, output_gradient_VD, bias_gradient_V
        ctx.mark_non_differentiable(nll)
        return nll + z_loss * log_normaliser_N1.square().sum(), nll

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> Any:
        if torch._C._autograd._get_current_graph_task_keep_graph():  # retain_graph: they are needed again
            return *(None if gradient is None else gradient * scale for gradient in ctx.gradients), None, None, None
        # One is as large as the embedding. It is handed over, so that autograd can add to it with no copy.
        gradients = vars(ctx).pop("gradients")
        return *(None if gradient is None else gradient.mul_(scale) for gradient in gradients), None, None, None


def _turn_into_gradient(logits_MV: Tensor, labels_M1: Tensor, z_loss: float, dtype: torch.dtype) -> Tensor:
    """Overwrites the logits with the loss's gradient for them, and gives their log-normalisers."""
    values_MV = logits_MV.to(dtype)
    highest_M1 = values_MV.amax(-1, keepdim=True)
    # On a CPU, exp2 has four times the speed of exp, and this twice that of softmax.
    total_M1 = values_MV.sub_(highest_M1).mul_(math.log2(math.e)).exp2_().sum(-1, keepdim=True)
    log_normaliser_M1 = highest_M1 + total_M1.log()
    values_MV.mul_((1 + 2 * z_loss * log_normaliser_M1) / total_M1)
    logits_MV.copy_(values_MV.scatter_(1, labels_M1, values_MV.gather(1, labels_M1) - 1))
    return log_normaliser_M1

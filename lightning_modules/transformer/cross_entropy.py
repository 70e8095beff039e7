"""The output layer and its loss as one operation."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

# A CPU wants a chunk's logits in its cache; a GPU wants few, large kernels.
CPU_CHUNK_TOKENS = 256
GPU_CHUNK_TOKENS = 4096
ONEDNN_LEAST_ROWS = 2048  # below this, setting its kernels up costs more than they save


def cross_entropy(
    hidden_ND: Tensor, output_VD: Tensor, labels_N: Tensor, z_loss: float, bias_V: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """For the logits `hidden @ output.T + bias`: the summed loss with its z-loss term, and without it, detached."""
    return _ChunkedCrossEntropy.apply(hidden_ND, output_VD, bias_V, labels_N, z_loss)


class _ChunkedCrossEntropy(torch.autograd.Function):
    """Takes each chunk's gradients while its logits are at hand, so the logits of a whole batch never exist."""

    @staticmethod
    def forward(
        ctx: Any, hidden_ND: Tensor, output_VD: Tensor, bias_V: Tensor | None, labels_N: Tensor, z_loss: float
    ) -> Any:
        hidden_gradient_ND = torch.empty_like(hidden_ND)
        by_onednn = _suits_onednn(output_VD)
        linear = _onednn_linear if by_onednn else F.linear
        output_gradient_VD = None
        if ctx.needs_input_grad[1]:
            output_gradient_VD = output_VD.new_zeros(output_VD.T.shape).T if by_onednn else torch.zeros_like(output_VD)
        bias_gradient_V = None if bias_V is None else torch.zeros_like(bias_V)
        log_normalisers, label_logits = [], []
        size = CPU_CHUNK_TOKENS if hidden_ND.is_cpu else GPU_CHUNK_TOKENS
        for start in range(0, len(labels_N), size):
            chunk = slice(start, start + size)
            hidden_MD, labels_M1 = hidden_ND[chunk], labels_N[chunk, None]
            # Autocast may lower the three matrix products; all else keeps the precision of the weights.
            logits_MV = linear(hidden_MD, output_VD, bias_V)
            label_logits.append(logits_MV.gather(1, labels_M1))
            highest_M1 = logits_MV.amax(-1, keepdim=True)
            in_place = logits_MV if logits_MV.dtype == output_VD.dtype else None
            chances_MV = torch.softmax(logits_MV, -1, dtype=output_VD.dtype, out=in_place)
            # Any token's logit less its log-probability is the log-normaliser, and the likeliest cannot underflow.
            log_normaliser_M1 = highest_M1 - chances_MV.amax(-1, keepdim=True).log()
            log_normalisers.append(log_normaliser_M1)

            gradient_MV = chances_MV.mul_(1 + 2 * z_loss * log_normaliser_M1)
            gradient_MV = gradient_MV.scatter_(1, labels_M1, gradient_MV.gather(1, labels_M1) - 1).to(logits_MV.dtype)
            hidden_gradient_ND[chunk] = linear(gradient_MV, output_VD.T, None)
            if output_gradient_VD is not None:
                output_gradient_VD += (
                    linear(hidden_MD.T, gradient_MV.T, None).T if by_onednn else gradient_MV.T @ hidden_MD
                )
            if bias_gradient_V is not None:
                bias_gradient_V += gradient_MV.sum(0)
        log_normaliser_N1 = torch.cat(log_normalisers)
        nll = (log_normaliser_N1 - torch.cat(label_logits)).sum()
        ctx.save_for_backward(hidden_gradient_ND, output_gradient_VD, bias_gradient_V)
        ctx.mark_non_differentiable(nll)
        return nll + z_loss * log_normaliser_N1.square().sum(), nll

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> Any:
        return *(None if gradient is None else gradient * scale for gradient in ctx.saved_tensors), None, None


def _suits_onednn(output_VD: Tensor) -> bool:
    """torch multiplies fp32 matrices with MKL, which on AMD's processors has half of oneDNN's speed."""
    is_plain = output_VD.is_cpu and output_VD.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    has_both = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    return is_plain and has_both and bool(torch.backends.mkldnn.enabled) and len(output_VD) >= ONEDNN_LEAST_ROWS


def _onednn_linear(inputs: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weights, bias, "none", [], "")

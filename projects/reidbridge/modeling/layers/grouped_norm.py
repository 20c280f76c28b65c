"""Batch normalisation of many groups at once, in channels-last memory.

The stock kernel would need the groups moved into the channels and back. Here the maps are only
viewed as [domains, groups in each, rows, C], where a row is one pixel of one image.
"""

import functools
import logging
from typing import Any

import torch
from torch import Tensor

from reidbridge.modeling.layers.norm_trial import Kernels, disagreements, trial_shape

logger = logging.getLogger(__name__)


def _mean(rows: Tensor) -> Tensor:
    """torch adds bfloat16 in float32 by itself; asking it to would first copy the whole input."""
    sums = rows.sum(2, keepdim=True)
    return sums.to(torch.promote_types(rows.dtype, torch.float32)) / rows.shape[2]


def normalise(x: Tensor, weight: Tensor, bias: Tensor, eps: float, out: Tensor) -> Tensor:
    """Fill `out`, and return the means and variances, [2, domains, groups, 1, C]."""
    mean = _mean(x)
    variance = _mean(torch.sub(x, mean.to(x.dtype), out=out).square_())
    scale = weight[:, None, None] * (variance + eps).rsqrt()
    torch.addcmul((bias[:, None, None] - mean * scale).to(x.dtype), x, scale.to(x.dtype), out=out)
    return torch.stack([mean, variance])


def differentiate(
    grad: Tensor, x: Tensor, weight: Tensor, statistics: Tensor, eps: float, out: Tensor
) -> Tensor:
    """Fill `out` with the gradient of x, and return each group's of bias and weight, stacked."""
    mean, inverse_deviation = statistics[0], (statistics[1] + eps).rsqrt()
    along_bias = _mean(grad)
    along_weight = (_mean(torch.mul(grad, x, out=out)) - mean * along_bias) * inverse_deviation
    scale = weight[:, None, None] * inverse_deviation
    slope = -scale * inverse_deviation * along_weight
    torch.addcmul((-scale * along_bias - slope * mean).to(x.dtype), x, slope.to(x.dtype), out=out)
    out.addcmul_(grad, scale.to(x.dtype))
    return torch.stack([along_bias, along_weight]) * x.shape[2]


@functools.cache
def _gpu_kernels(device: torch.device, dtype: torch.dtype, shape: tuple[int, ...]) -> Kernels:
    """Triton's, if they pass a trial. It waits for the device, in a site's first step only."""
    try:
        from reidbridge.modeling.layers import fused_norm

        fused = fused_norm.normalise, fused_norm.differentiate
        if not (wrong := disagreements(fused, shape, device, dtype)):
            return fused
        _warn_once(f"Triton's {dtype} kernels disagree with torch's here, in {', '.join(wrong)}")
    except Exception as error:  # Triton, a C compiler or Python's headers may be missing
        _warn_once(f"Triton cannot run here: {error}")
    return normalise, differentiate


@functools.cache
def _warn_once(reason: str) -> None:
    logger.warning("Batch norm uses plain operations, which are slower, since %s", reason)


def _kernels(rows: Tensor) -> Kernels:
    """torch.compile fuses the plain operations by itself, and with their neighbours."""
    if rows.is_cuda and not torch.compiler.is_compiling():
        return _gpu_kernels(rows.device, rows.dtype, trial_shape(rows.shape))
    return normalise, differentiate


class GroupedBatchNorm(torch.autograd.Function):
    """Takes channels-last [N, C, H, W], and a weight and a bias of [domains, C]."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, groups_each: int, eps: float
    ) -> tuple[Tensor, Tensor]:
        ctx.shape, ctx.eps = (len(weight), groups_each, -1, x.shape[1]), eps
        result = torch.empty_like(x)
        rows, out = (maps.permute(0, 2, 3, 1).view(ctx.shape) for maps in (x, result))
        statistics = _kernels(rows)[0](rows, weight, bias, eps, out)
        ctx.save_for_backward(rows, weight, statistics)
        ctx.mark_non_differentiable(statistics)
        return result, statistics

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        grad = grad.contiguous(memory_format=torch.channels_last)
        grad_x = torch.empty_like(grad)
        rows, out = (maps.permute(0, 2, 3, 1).view(ctx.shape) for maps in (grad, grad_x))
        grad_bias, grad_weight = _kernels(rows)[1](rows, *ctx.saved_tensors, ctx.eps, out).sum(
            (2, 3)
        )
        return grad_x, grad_weight, grad_bias, None, None

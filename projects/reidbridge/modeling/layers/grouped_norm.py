"""Batch normalisation of [N, C, H, W] maps in groups of consecutive images.

Each way takes a weight and a bias of [domains, C], and the number of groups in each domain. It
returns the maps, and the groups' means and unbiased variances, [2, domains, groups, C].
"""

import functools
import logging
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from reidbridge.modeling.layers.norm_trial import Kernels, disagreements, trial_shape

logger = logging.getLogger(__name__)


def grouped_batch_norm(
    x: Tensor, weight: Tensor, bias: Tensor, groups_each: int, eps: float
) -> tuple[Tensor, Tensor]:
    if torch.compiler.is_compiling():
        return _by_formula(x, weight, bias, groups_each, eps)
    if x.is_cuda:
        # Squares overflow in float16.
        maps = (x.float() if x.dtype == torch.float16 else x).contiguous(
            memory_format=torch.channels_last
        )
        shape = trial_shape(_rows(maps, weight, groups_each).shape)
        if kernels := _gpu_kernels(maps.device, maps.dtype, shape):
            normalised, statistics = _Fused.apply(maps, weight, bias, groups_each, eps, kernels)
            return normalised.to(x.dtype), statistics
    return _group_by_group(x, weight, bias, groups_each, eps)


def _group_by_group(
    x: Tensor, weight: Tensor, bias: Tensor, groups_each: int, eps: float
) -> tuple[Tensor, Tensor]:
    """The stock kernel. At a momentum of 1, its running statistics are the group's own."""
    affine = [pair for pair in zip(weight, bias, strict=True) for _ in range(groups_each)]
    means, variances = ([torch.zeros_like(weight[0]) for _ in affine] for _ in range(2))
    groups = [
        F.batch_norm(group, mean, variance, *pair, True, 1.0, eps)
        for group, mean, variance, pair in zip(
            x.chunk(len(affine)), means, variances, affine, strict=True
        )
    ]
    return torch.cat(groups), torch.stack(means + variances).view(2, len(weight), groups_each, -1)


def _by_formula(
    x: Tensor, weight: Tensor, bias: Tensor, groups_each: int, eps: float
) -> tuple[Tensor, Tensor]:
    """All groups at once, for torch.compile to fuse."""
    rows = _rows(x.float(), weight, groups_each)
    variance, mean = torch.var_mean(rows, 2, correction=0, keepdim=True)
    rows = (rows - mean) * (variance + eps).rsqrt() * weight[:, None, None] + bias[:, None, None]
    maps = rows.view(len(x), *x.shape[2:], -1).permute(0, 3, 1, 2)
    return maps.to(x.dtype), _unbiased(mean.detach(), variance.detach(), rows.shape[2])


def _rows(maps: Tensor, weight: Tensor, groups_each: int) -> Tensor:
    """[domains, groups, pixels of a group, C]: a view, if the maps are channels-last."""
    return maps.permute(0, 2, 3, 1).reshape(len(weight), groups_each, -1, maps.shape[1])


def _unbiased(mean: Tensor, variance: Tensor, count: int) -> Tensor:
    return torch.stack([mean, variance * (count / (count - 1))]).squeeze(3)


class _Fused(torch.autograd.Function):
    """Triton's kernels, on channels-last maps."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, each: int, eps: float, kernels: Kernels
    ) -> tuple[Tensor, Tensor]:
        result = torch.empty_like(x)
        rows, out = (_rows(maps, weight, each) for maps in (x, result))
        statistics = kernels[0](rows, weight, bias, eps, out)
        ctx.save_for_backward(rows, weight, statistics)
        ctx.eps, ctx.differentiate = eps, kernels[1]
        unbiased = _unbiased(statistics[0], statistics[1], rows.shape[2])
        ctx.mark_non_differentiable(unbiased)
        return result, unbiased

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, statistics = ctx.saved_tensors
        grad = grad.contiguous(memory_format=torch.channels_last)
        grad_x = torch.empty_like(grad)
        rows, out = (_rows(maps, weight, x.shape[1]) for maps in (grad, grad_x))
        affine = ctx.differentiate(rows, x, weight, statistics, ctx.eps, out).sum((2, 3))
        return grad_x, affine[1], affine[0], None, None, None


@functools.cache
def _gpu_kernels(
    device: torch.device, dtype: torch.dtype, shape: tuple[int, ...]
) -> Kernels | None:
    """Triton's, if they pass a trial. It waits for the device, in a site's first step only."""
    try:
        from reidbridge.modeling.layers import fused_norm

        fused = fused_norm.normalise, fused_norm.differentiate
        if not (wrong := disagreements(fused, shape, device, dtype)):
            return fused
        _warn_once(f"Triton's {dtype} kernels disagree with torch's here, in {', '.join(wrong)}")
    except Exception as error:  # Triton, a C compiler or Python's headers may be missing
        _warn_once(f"Triton cannot run here: {error}")
    return None


@functools.cache
def _warn_once(reason: str) -> None:
    logger.warning("Batch norm takes its groups one by one, which is slower, since %s", reason)

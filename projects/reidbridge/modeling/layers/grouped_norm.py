"""Batch normalisation of [N, C, H, W] maps in groups of consecutive images.

Each way takes a weight and a bias of [domains, C], and the number of groups in each domain. It
returns the maps, and the groups' means and unbiased variances, [2, domains, groups, C].
"""

import torch
import torch.nn.functional as F
from torch import Tensor


def grouped_batch_norm(
    x: Tensor, weight: Tensor, bias: Tensor, groups_each: int, eps: float
) -> tuple[Tensor, Tensor]:
    if torch.compiler.is_compiling():
        return _by_formula(x, weight, bias, groups_each, eps)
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

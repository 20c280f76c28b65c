"""Trying a pair of grouped batch-norm kernels against the stock kernel, before they are used."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

Kernels = tuple[Callable[..., Tensor], Callable[..., Tensor]]  # normalise, differentiate

_EPS = 1e-5
_FLOAT32_TOLERANCE = 1e-4


def trial_shape(maps: torch.Size) -> tuple[int, ...]:
    """A small stand-in for [domains, groups, rows, C], with several spans and a ragged last tile.

    Triton compiles a kernel anew for sizes that are 1 or multiples of 16. This keeps both
    properties, so the trial runs the very code that the maps will.
    """
    _, groups_each, rows, width = maps
    return 2, groups_each, 528 + bool(rows % 16), 1 if width == 1 else 80 + bool(width % 16)


def disagreements(
    kernels: Kernels, shape: tuple[int, ...], device: torch.device, dtype: torch.dtype
) -> list[str]:
    """The results, forward and backward, that differ by more than their format's rounding."""
    generator = torch.Generator().manual_seed(0)

    def draw(*sizes: int) -> Tensor:
        return torch.randn(sizes, generator=generator).to(device)

    domains, groups_each, _, width = shape
    each_group = (domains, groups_each, 1, width)
    x = (draw(*shape) * (1 + draw(*each_group).abs()) + draw(*each_group)).to(dtype)
    grad = (draw(*shape) + x).to(dtype)  # leaning on x, so that every term of the gradient counts
    weight, bias = draw(domains, width), draw(domains, width)

    out, grad_x = torch.full_like(x, torch.nan), torch.full_like(x, torch.nan)
    statistics = kernels[0](x, weight, bias, _EPS, out)
    grad_bias, grad_weight = kernels[1](grad, x, weight, statistics, _EPS, grad_x).sum((2, 3))
    found = out, *statistics, grad_x, grad_weight, grad_bias
    expected = _stock(x.float(), weight, bias, grad.float())
    return [
        name
        for (name, stock), ours in zip(expected.items(), found, strict=True)
        if not _agree(ours, stock)
    ]


@torch.enable_grad()
def _stock(x: Tensor, weight: Tensor, bias: Tensor, grad: Tensor) -> dict[str, Tensor]:
    """torch's batch norm, with the groups moved into the channels."""
    variance, mean = torch.var_mean(x, 2, correction=0, keepdim=True)
    x, weight, bias = (value.detach().requires_grad_() for value in (x, weight, bias))
    scale, shift = (value.repeat(1, x.shape[1]).flatten() for value in (weight, bias))
    rows = x.movedim(2, 0)
    out = F.batch_norm(rows.flatten(1), None, None, scale, shift, training=True, eps=_EPS)
    out = out.reshape(rows.shape).movedim(0, 2)
    gradients = torch.autograd.grad(out, (x, weight, bias), grad)
    names = "input gradient", "weight gradient", "bias gradient"
    results = {"output": out.detach(), "mean": mean, "variance": variance}
    return results | dict(zip(names, gradients, strict=True))


def _agree(ours: Tensor, stock: Tensor) -> bool:
    tolerance = max(_FLOAT32_TOLERANCE, 2 * torch.finfo(ours.dtype).eps)
    return bool((ours - stock).abs().max() <= tolerance * stock.abs().max())

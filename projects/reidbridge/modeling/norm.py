"""Batch normalisation by domain and by group of consecutive images."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

REFERENCE, CURRENT, MIXED = range(3)


def _group_mean(x: Tensor, groups: int) -> Tensor:
    """[N, C, H, W] to [groups, C], in float32 at least.

    torch adds bfloat16 in float32 by itself; asking it to would first copy the whole input.
    """
    sums = x.sum((2, 3)).to(torch.promote_types(x.dtype, torch.float32))
    return sums.view(groups, -1, x.shape[1]).sum(1) * (groups * x.shape[1] / x.numel())


def _spread(values: Tensor, like: Tensor) -> Tensor:
    """[groups, C] to [N, C, 1, 1]."""
    groups, channels = values.shape
    rows = values.to(like.dtype)[:, None].expand(groups, len(like) // groups, channels)
    return rows.reshape(-1, channels, 1, 1)


class _GroupedBatchNorm(torch.autograd.Function):
    """All groups at once, in the input's own memory format.

    The stock kernel would need the groups moved into the channels and back, which made a
    ResNet-18 step a quarter slower. Each result overwrites a product that has served its turn.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, eps: float
    ) -> tuple[Tensor, ...]:
        mean = _group_mean(x, len(weight))
        centred = x - _spread(mean, x)
        result = centred * centred
        variance = _group_mean(result, len(weight))
        inverse_deviation = (variance + eps).rsqrt()
        scale = weight * inverse_deviation
        ctx.save_for_backward(centred, scale, inverse_deviation)
        ctx.mark_non_differentiable(mean, variance)
        torch.addcmul(_spread(bias, x), centred, _spread(scale, x), out=result)
        return result, mean, variance

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        centred, scale, inverse_deviation = ctx.saved_tensors
        count = grad.numel() // scale.numel()
        along_bias = _group_mean(grad, len(scale))
        grad_x = centred * grad
        along_weight = _group_mean(grad_x, len(scale)) * inverse_deviation
        torch.addcmul(_spread(-scale * along_bias, grad), grad, _spread(scale, grad), out=grad_x)
        grad_x.addcmul_(centred, _spread(-scale * inverse_deviation * along_weight, grad))
        return grad_x, along_weight * count, along_bias * count, None


class DomainNorm(nn.Module):
    """Batch norm of [N, C] or [N, C, H, W] with one to three sets of weights and statistics.

    In training the batch is cut into equal parts, in the order reference, current, mixed, and
    each run of `group_size` rows is normalised by its own statistics. Running statistics follow
    the mean over a domain's groups. In evaluation every row belongs to the current domain.
    """

    running_mean: Tensor  # [domains, C], like the variance, the weight and the bias
    running_var: Tensor

    def __init__(
        self, source: nn.BatchNorm1d | nn.BatchNorm2d, domains: int, group_size: int
    ) -> None:
        super().__init__()
        self.domains, self.group_size = domains, group_size
        self.eps, self.momentum = source.eps, source.momentum or 0.1
        self.stock_class = nn.BatchNorm1d if isinstance(source, nn.BatchNorm1d) else nn.BatchNorm2d
        self.weight, self.bias = (
            nn.Parameter(value.detach().repeat(domains, 1), value.requires_grad)
            for value in (source.weight, source.bias)
        )
        for name in ("running_mean", "running_var"):
            self.register_buffer(name, getattr(source, name).repeat(domains, 1))

    def extra_repr(self) -> str:
        return f"{self.weight.shape[1]}, domains={self.domains}, group_size={self.group_size}"

    def forward(self, x: Tensor) -> Tensor:
        groups_each = len(x) // (self.domains * self.group_size) if self.group_size else 1
        if not self.training or groups_each * self.domains == 1:
            weight, bias, mean, variance = self._current().values()
            return F.batch_norm(
                x, mean, variance, weight, bias, self.training, self.momentum, self.eps
            )

        maps = x if x.ndim == 4 else x[:, :, None, None]
        if x.dtype == torch.float16:  # whose squares overflow
            maps = maps.float()
        weight, bias = (p.repeat_interleave(groups_each, 0) for p in (self.weight, self.bias))
        normalised, mean, variance = _GroupedBatchNorm.apply(maps, weight, bias, self.eps)
        with torch.no_grad():
            count = x.numel() // mean.numel()
            unbiased = variance * (count / (count - 1))
            for running, found in ((self.running_mean, mean), (self.running_var, unbiased)):
                running.lerp_(found.view(self.domains, groups_each, -1).mean(1), self.momentum)
        return (normalised if x.ndim == 4 else normalised.flatten(1)).to(x.dtype)

    def _current(self) -> dict[str, Tensor]:
        branch = min(CURRENT, self.domains - 1)
        names = ("weight", "bias", "running_mean", "running_var")
        return {name: getattr(self, name)[branch] for name in names}

    def folded(self) -> nn.Module:
        """The current domain's branch as a stock batch norm."""
        stock = self.stock_class(self.weight.shape[1], self.eps, self.momentum)
        stock.load_state_dict(self._current())
        return stock.to(self.weight.device).train(self.training)


def split_norms(root: nn.Module, domains: dict[nn.Module, int], default: int, size: int) -> None:
    """Replace the batch norms below `root`; `domains` holds those that differ from `default`."""
    for parent in list(root.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.BatchNorm1d | nn.BatchNorm2d):
                setattr(parent, name, DomainNorm(child, domains.get(child, default), size))


def fold_norms(root: nn.Module) -> None:
    """Undo `split_norms`, keeping the current domain."""
    for parent in list(root.modules()):
        for name, child in parent.named_children():
            if isinstance(child, DomainNorm):
                setattr(parent, name, child.folded())


def running_statistics(root: nn.Module) -> list[Tensor]:
    """The buffers that each rank updates from its own rows only."""
    norms = [module for module in root.modules() if isinstance(module, DomainNorm)]
    return [buffer for norm in norms if norm.training for buffer in norm.buffers()]

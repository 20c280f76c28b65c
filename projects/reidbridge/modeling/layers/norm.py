"""Batch normalisation by domain and by group of consecutive images."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

REFERENCE, CURRENT, MIXED = range(3)


class DomainNorm(nn.Module):
    """Batch norm of [N, C] or [N, C, H, W] with one to three sets of weights and statistics.

    In training the batch is cut into equal parts, in the order reference, current, mixed, and
    each run of `group_size` rows is normalised by its own statistics. Running statistics follow
    the mean over a domain's groups. In evaluation every row belongs to the current domain.

    Attributes:
        passes: if above 0, they follow the first group instead, as DataParallel's first GPU does,
            of each of so many parts of a domain's rows. The last part comes first.
    """

    running_mean: Tensor  # [domains, C], like the variance, the weight and the bias
    running_var: Tensor

    def __init__(
        self, source: nn.BatchNorm1d | nn.BatchNorm2d, domains: int, group_size: int
    ) -> None:
        super().__init__()
        self.domains, self.group_size, self.passes = domains, group_size, 0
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
        groups = len(x) // (self.domains * self.group_size) if self.group_size else 1
        if not self.training or groups * self.domains == 1:
            weight, bias, mean, variance = self._current().values()
            return F.batch_norm(
                x, mean, variance, weight, bias, self.training, self.momentum, self.eps
            )

        # At a momentum of 1, the stock kernel's running statistics are the group's own.
        affine = [pair for pair in zip(self.weight, self.bias, strict=True) for _ in range(groups)]
        means, variances = ([torch.zeros_like(self.weight[0]) for _ in affine] for _ in range(2))
        normalised = [
            F.batch_norm(group, means[at], variances[at], *affine[at], True, 1.0, self.eps)
            for at, group in enumerate(x.chunk(len(affine)))
        ]
        statistics = torch.stack(means + variances).view(2, self.domains, groups, -1)
        firsts = [statistics[:, :, at * groups // self.passes] for at in range(self.passes)]
        for mean, variance in firsts[::-1] or [statistics.mean(2)]:
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(variance, self.momentum)
        return torch.cat(normalised)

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

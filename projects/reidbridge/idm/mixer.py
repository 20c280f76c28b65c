"""Where between source and target each pair of feature maps is mixed.

A mixer maps this rank's source and target maps, each [n, C, H, W] or a transformer's [n, L, C], to
the factors of the global batch, [ranks * n, 2], whose rows sum to 1.
"""

import torch
from fastreid.utils import comm
from torch import Tensor, nn

from reidbridge.distributed import gather_rows


def mix(source: Tensor, target: Tensor, factors: Tensor) -> Tensor:
    """Eq. 2, for [n, 2] factors."""
    shares = factors.to(source.dtype).view(-1, 2, *[1] * (source.ndim - 1))
    return torch.addcmul(shares[:, 0] * source, shares[:, 1], target)


class LearnedMixer(nn.Module):
    """Eq. 1. As in the authors' code, the maps are detached and there is no activation.

    Its factors tend to settle at the end of the path that they start nearer to. A `source_bias`
    starts them nearer the source, whose labels are true, and does not leave that to the seed.
    """

    def __init__(
        self, channels: int, reduction: int = 2, channel_axis: int = 1, source_bias: float = 0.0
    ) -> None:
        super().__init__()
        self.channel_axis = channel_axis
        hidden = max(1, channels // reduction)
        self.fc1 = nn.Linear(2 * channels, channels)
        self.fc2 = nn.Linear(channels, hidden)
        self.fc3 = nn.Linear(hidden, 2)
        with torch.no_grad():
            self.fc3.bias.add_(torch.tensor([source_bias, -source_bias]))

    def logits(self, source: Tensor, target: Tensor) -> Tensor:
        sides = (maps.detach().movedim(self.channel_axis, 1) for maps in (source, target))
        places = tuple(range(2, source.ndim))
        summaries = (torch.cat([maps.mean(places), maps.amax(places)], 1).float() for maps in sides)
        return gather_rows(self.fc3(self.fc2(sum(map(self.fc1, summaries)))))

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        return self.logits(source, target).softmax(1)


class BalancedMixer(LearnedMixer):
    """Eq. 1 with the log-odds standardised over the global batch, so that it cannot collapse.

    The pooled maps of all pairs are large and much alike, so each update moves the plain mixer's
    logits together, towards an end of the path. There the softmax is too flat for the diversity
    loss to pull them back. Standardising removes that shared shift and leaves the mixer to choose
    which pairs lean which way.
    """

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        logits = self.logits(source, target)
        odds = logits[:, 0] - logits[:, 1]
        odds = (odds - odds.mean()) * (odds.var(correction=0) + 1e-8).rsqrt()
        return torch.stack([odds, -odds], 1).sigmoid()


class BetaMixer(nn.Module):
    """Mixup: each factor is drawn from Beta(alpha, alpha). All ranks hold the same seed."""

    def __init__(self, alpha: float) -> None:
        super().__init__()
        self.alpha = alpha

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        pairs = len(source) * comm.get_world_size()
        concentration = torch.full((pairs, 2), self.alpha, device=source.device)
        return torch.distributions.Dirichlet(concentration, validate_args=False).sample()

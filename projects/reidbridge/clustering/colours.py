"""Where a crop has which colours: a second opinion for clustering, which needs no training.

ImageNet's last layer has learnt to ignore colour, the best cue to who is who. Clusters from it are
mostly wrong, and a network that is trained on them confirms its own mistakes.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_SIZE = (32, 16)
_STRIPES = 8
_BRIGHTNESSES, _TINTS = 3, 5  # bins; tints along each of two axes
_STRONGEST_TINT = 0.5  # as a logarithm of the ratio of channels
_DARK = 4.0  # added to each channel, so that noise gives black no tint
_BODY_WIDTH = 0.35  # the deviation of the columns' weights, in half widths
_MOST_FADING_STEPS = 1000


class ColourStripes(nn.Module):
    """[N, 3, H, W] RGB in 0-255 to [N, 600]: a soft histogram of each horizontal stripe."""

    def forward(self, images: Tensor) -> Tensor:
        pixels = F.adaptive_avg_pool2d(images, _SIZE)
        red, green, blue = (pixels + _DARK).log().unbind(1)
        light = _soft_bins(1.15 * (pixels.mean(1) / 256).sqrt() - 0.15, _BRIGHTNESSES)
        redness, yellowness = (
            _soft_bins(0.5 + tint / (2 * _STRONGEST_TINT), _TINTS)
            for tint in (red - green, (red + green) / 2 - blue)
        )
        columns = torch.linspace(-1, 1, _SIZE[1], device=images.device)
        light = light * torch.exp(-((columns / _BODY_WIDTH) ** 2) / 2)[:, None]
        tints = (redness[..., None] * yellowness[..., None, :]).flatten(-2)
        light, tints = (
            bins.reshape(len(images), _STRIPES, -1, bins.shape[-1]) for bins in (light, tints)
        )
        counts = (light.mT @ tints).flatten(2)
        return F.normalize(counts ** (1 / 3), dim=2).flatten(1)


def colour_share(first: float, epoch: int, epochs: int, steps_per_epoch: int) -> float:
    """The colours' weight in the clustering for an epoch, counted from 0.

    It fades to nothing by the site's end, and sooner in a long run. Once the network has learnt
    colour, the histogram only joins people who are dressed alike.
    """
    fading_epochs = min(epochs, _MOST_FADING_STEPS / steps_per_epoch)
    return first * max(0, 1 - epoch / fading_epochs) ** 2


def with_view(embeddings: Tensor, other: Tensor, share: float) -> Tensor:
    """[N, D + C] unit-length rows, whose cosines are a weighted mean of the centred views'."""
    own, other = (F.normalize(view - view.mean(0)) for view in (embeddings, other))
    return torch.cat([(1 - share) ** 0.5 * own, share**0.5 * other], 1)


def _soft_bins(values: Tensor, bins: int) -> Tensor:
    """[..., bins]: each value in 0-1, shared between its two nearest bins."""
    places = values.clamp(0, 1)[..., None] * (bins - 1)
    return (1 - (places - torch.arange(bins, device=values.device)).abs()).clamp_min(0)

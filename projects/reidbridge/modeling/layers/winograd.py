"""A padded 3×3 convolution of small maps in a third of the products (Lavin and Gray, CVPR 2016)."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

# Where the polynomials are evaluated, besides infinity, for tiles of 4 rows and 2 columns. Tiles
# of 4 columns would save more products, but their filters are then too large for malloc to reuse.
_DOWN, _ACROSS = (0, 1, -1, 0.5, -2), (0, 1, -1)
_POINTS = (len(_DOWN) + 1) * (len(_ACROSS) + 1)


def convolve(maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """[N, C, H, W] and [K, C, 3, 3] in float32 on a CPU, to channels-last [N, K, H, W]: Eq. 8."""
    count, channels, height, width = maps.shape
    to_points, for_filters, from_points = map(torch.from_numpy, _transforms(height, width))
    tiles = to_points @ maps.permute(2, 3, 0, 1).reshape(height * width, -1)
    taps = weight.permute(0, 2, 3, 1).flatten(1, 2)  # [K, 9, C]
    filters = torch.bmm(for_filters.expand(len(weight), -1, -1), taps).transpose(0, 1)
    products = torch.bmm(filters, tiles.view(_POINTS, -1, channels).mT).mT  # [points, tiles N, K]
    pixels = (from_points @ products.reshape(len(to_points), -1)).view(height, width, count, -1)
    pixels = pixels if bias is None else pixels + bias
    return pixels.permute(2, 3, 0, 1).contiguous(memory_format=torch.channels_last)


@cache
def _transforms(height: int, width: int) -> tuple[np.ndarray, ...]:
    """[points tiles, H W], [points, 9] and [H W, points tiles]. They tile and pad a map too."""
    down, across = _along(height, _DOWN), _along(width, _ACROSS)
    matrices = (
        np.einsum("ath,buw->abtuhw", down[0], across[0]).reshape(-1, height * width),
        np.kron(down[1], across[1]),
        np.einsum("hat,wbu->hwabtu", down[2], across[2]).reshape(height * width, -1),
    )
    return tuple(matrix.astype(np.float32) for matrix in matrices)


def _along(length: int, points: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bᵀ as [points, tiles, length], G as [points, 3], and Aᵀ as [length, points, tiles]."""

    def evaluating(terms: int) -> np.ndarray:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    step, span = len(points) - 1, len(points) + 1
    starts = range(0, length, step)
    windows = np.stack([np.eye(span, length, start - 1) for start in starts])
    places = np.stack([np.eye(step, length, start) for start in starts])
    return (
        np.einsum("sa,tsl->atl", np.linalg.inv(evaluating(span)), windows),
        evaluating(3),
        np.einsum("as,tsl->lat", evaluating(step), places),
    )

"""Trying an export before it is written."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from reidbridge.deploy.network import Network
from reidbridge.errors import UserError

TOLERANCE = 1e-4


def trial_images(size: Sequence[int], count: int) -> Tensor:
    """[count, 3, H, W] patches of colour, which are more like photographs than noise is."""
    patches = 255 * torch.rand(count, 3, 8, 4, generator=torch.Generator().manual_seed(count))
    return F.interpolate(patches, size, mode="bilinear")


def sound_network(checkpoint: Path) -> Network:
    network = Network(checkpoint)
    if not network(trial_images(network.resize.output_size, 5)).norm(dim=1).min() > 0:
        raise UserError("The model has diverged: its embeddings are NaN. Nothing was written.")
    return network


def verified(found: np.ndarray, expected: Tensor, runtime: str) -> float:
    """The largest difference, if it is within the tolerance."""
    difference = float(np.abs(found - expected.numpy()).max())
    if not difference <= TOLERANCE:
        raise UserError(
            f"In {runtime} the embeddings differ by {difference:.2g}, over the tolerance of "
            f"{TOLERANCE}. Nothing was written."
        )
    return difference

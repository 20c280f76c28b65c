"""Batch norms folded into the convolutions before them, which saves a pass over each map."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from reidbridge.modeling.layers.pairs import output_and_pairs


@torch.no_grad()
def fused(network: nn.Module, images: Tensor) -> nn.Module:
    """A faster copy of a network in evaluation mode, or itself if the copy would differ.

    It differs where something besides the norm reads a convolution's output.

    Args:
        images: [N, 3, H, W], on which the pairs are found and the copy is tried.
    """
    faster = copy.deepcopy(network)
    expected, pairs = output_and_pairs(faster, images)
    layers: dict[str, Any] = dict(faster.named_modules())
    for norm, convolution in pairs.items():
        faster.set_submodule(convolution, fuse_conv_bn_eval(layers[convolution], layers[norm]))
        faster.set_submodule(norm, nn.Identity())
    return faster if torch.allclose(faster(images), expected, rtol=1e-3, atol=1e-4) else network

"""Batch norms folded into the convolutions before them, which saves a pass over each map."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval


@torch.no_grad()
def fused(network: nn.Module, images: Tensor) -> nn.Module:
    """A faster copy of a network in evaluation mode, or itself if the copy would differ.

    It differs where something besides the norm reads a convolution's output.

    Args:
        images: [N, 3, H, W], on which the pairs are found and the copy is tried.
    """
    faster = copy.deepcopy(network)
    expected, pairs = _output_and_pairs(faster, images)
    layers: dict[str, Any] = dict(faster.named_modules())
    for norm, convolution in pairs.items():
        faster.set_submodule(convolution, fuse_conv_bn_eval(layers[convolution], layers[norm]))
        faster.set_submodule(norm, nn.Identity())
    return faster if torch.allclose(faster(images), expected, rtol=1e-3, atol=1e-4) else network


def _output_and_pairs(network: nn.Module, images: Tensor) -> tuple[Tensor, dict[str, str]]:
    """The pairs are the name of each norm, and of the convolution whose output it takes."""
    names = {module: name for name, module in network.named_modules()}
    outputs: dict[Tensor, str] = {}
    pairs: dict[str, str] = {}

    def note(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(module, nn.Conv2d):
            outputs[output] = names[module]
        elif inputs[0] in outputs:
            pairs[names[module]] = outputs[inputs[0]]

    layers = [module for module in names if isinstance(module, nn.Conv2d | nn.BatchNorm2d)]
    hooks = [layer.register_forward_hook(note) for layer in layers]
    output = network(images)
    for hook in hooks:
        hook.remove()
    return output, pairs

"""Pretrained convolutions at a scale that these recipes can train.

A batch norm makes the scale of the convolution before it free, but Adam's steps have a fixed size.
So filters ten times as long, as in timm's a1_in1k weights, turn ten times as slowly.
"""

import copy
from collections.abc import Sequence
from statistics import median
from typing import Any

import torch
from torch import Tensor, nn

_TOO_LONG = 2.5  # torchvision's first weights have filters of about unit length


@torch.no_grad()
def bring_to_trainable_scale(backbone: nn.Module, size: Sequence[int]) -> bool:
    """If most filters are too long, give each layer's unit length on average. Outputs stay."""
    trial = copy.deepcopy(backbone).eval()
    images = torch.randn(1, 3, *size, generator=torch.Generator().manual_seed(0))
    expected, pairs = _output_and_pairs(trial, images)
    lengths = {
        layer: layer.weight.flatten(1).square().sum(1).mean().sqrt().item()
        for layer in pairs.values()
    }
    if not lengths or median(lengths.values()) < _TOO_LONG:
        return False
    for norm, convolution in pairs.items():
        _shrink(convolution, norm, lengths[convolution])
    # They differ where something besides the norm reads a convolution's output.
    if (trial(images) - expected).norm() > 1e-3 * expected.norm():
        return False
    backbone.load_state_dict(trial.state_dict())
    return True


def _shrink(convolution: nn.Conv2d, norm: Any, factor: float) -> None:
    for tensor in (*convolution.parameters(), norm.running_mean):
        tensor /= factor
    variance = norm.running_var / factor**2
    # The norm's epsilon does not shrink with the variance, so its weight makes up for that.
    norm.weight *= factor * ((variance + norm.eps) / (norm.running_var + norm.eps)).sqrt()
    norm.running_var.copy_(variance)


def _output_and_pairs(network: nn.Module, images: Tensor) -> tuple[Tensor, dict[Any, Any]]:
    """The pairs are each batch norm, and the convolution whose output it takes."""
    outputs: dict[Tensor, nn.Module] = {}
    pairs = {}

    def note(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(module, nn.Conv2d):
            outputs[output] = module
        elif inputs[0] in outputs:
            pairs[module] = outputs[inputs[0]]

    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.BatchNorm2d):
            layer.register_forward_hook(note)
    return network(images), pairs

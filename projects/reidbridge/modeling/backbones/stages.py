"""The stages of a backbone, between which a meta-architecture may do work of its own."""

from collections.abc import Sequence
from functools import singledispatch

import torch
from fastreid.modeling.backbones.resnet import ResNet
from fastreid.modeling.backbones.resnext import ResNeXt
from torch import Tensor, nn

from reidbridge.errors import UserError

Stages = list[list[nn.Module]]


@singledispatch
def stages_of(backbone: nn.Module) -> Stages:
    """The backbone's own modules, stem first, which in turn give its output.

    Declare those of another class with ``@stages_of.register``. A class that declares none is
    taken to have a ResNet's attribute names.
    """
    stem = [backbone.get_submodule(name) for name in ("conv1", "bn1", "relu", "maxpool")]
    return [stem, *([*backbone.get_submodule(f"layer{n}").children()] for n in range(1, 5))]


@stages_of.register(ResNet)
@stages_of.register(ResNeXt)
def _with_non_local_blocks(backbone: nn.Module) -> Stages:
    stages = stages_of.dispatch(nn.Module)(backbone)
    for number, stage in enumerate(stages[1:], start=1):
        places, blocks = (getattr(backbone, f"NL_{number}{end}", []) for end in ("_idx", ""))
        for place, block in reversed([*zip(places, blocks, strict=False)]):
            stage.insert(place + 1, block)
    return stages


def checked_stages(backbone: nn.Module, size: Sequence[int]) -> Stages:
    """`stages_of`, held against the backbone's own forward pass on an image of that size."""
    try:
        stages = stages_of(backbone)
        walked = probe(backbone, [module for stage in stages for module in stage], size)
        torch.testing.assert_close(walked, probe(backbone, [backbone], size))
    except (AssertionError, AttributeError, RuntimeError) as error:
        raise UserError(
            f"{type(backbone).__name__} cannot be cut into stages: those that it declares, or "
            "else conv1, bn1, relu, maxpool and layer1 to layer4, do not give its output.\n"
            "Choose a ResNet, ResNeXt or ResNeSt, or declare them with reidbridge.stages_of."
        ) from error
    return stages


def chain(modules: Sequence[nn.Module], x: Tensor) -> Tensor:
    for module in modules:
        x = module(x)
    return x


@torch.no_grad()
def probe(backbone: nn.Module, modules: Sequence[nn.Module], size: Sequence[int]) -> Tensor:
    """What `modules` of the backbone make of one fixed image, leaving no trace in statistics."""
    training = backbone.training
    backbone.eval()
    try:
        return chain(modules, torch.randn(1, 3, *size, generator=torch.Generator().manual_seed(0)))
    finally:
        backbone.train(training)

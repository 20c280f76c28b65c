"""The stages of a backbone, between which a meta-architecture may do work of its own."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import singledispatch

import torch
from fastreid.modeling.backbones.osnet import OSNet
from fastreid.modeling.backbones.resnet import ResNet
from fastreid.modeling.backbones.resnext import ResNeXt
from fastreid.modeling.backbones.vision_transformer import VisionTransformer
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


@stages_of.register
def _of_osnet(backbone: OSNet) -> Stages:
    names = ("conv1 maxpool", "conv2", "conv3", "conv4 conv5")
    return [[*map(backbone.get_submodule, stage.split())] for stage in names]


@stages_of.register
def _of_vit(backbone: VisionTransformer) -> Stages:
    """The patches with their positions, and then each block."""
    stages = [[_Tokens(backbone)], *([block] for block in backbone.blocks)]
    stages[-1] += [backbone.norm, _ClassToken()]
    return stages


class _Tokens(nn.Module):
    def __init__(self, vit: VisionTransformer) -> None:
        super().__init__()
        self.vit = vit

    def forward(self, images: Tensor) -> Tensor:
        vit = self.vit
        tokens = torch.cat([vit.cls_token.expand(len(images), -1, -1), vit.patch_embed(images)], 1)
        return vit.pos_drop(tokens + vit.pos_embed)


class _ClassToken(nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        return tokens[:, 0, :, None, None]


class Call(nn.Module):
    """A method of a module, as one step of a stage."""

    def __init__(self, owner: nn.Module, method: str) -> None:
        super().__init__()
        self.owner, self.method = owner, method

    def forward(self, x: Tensor) -> Tensor:
        return getattr(self.owner, self.method)(x)


def called_in_turn(
    backbone: nn.Module, part: nn.Module, size: Sequence[int]
) -> list[tuple[str, nn.Module]]:
    """The children of a part of the backbone, by name, as its forward pass calls them."""
    names: dict[nn.Module, str] = {}
    for name, child in part.named_children():
        names |= dict.fromkeys(child if isinstance(child, nn.ModuleList) else [child], name)
    called: list[tuple[str, nn.Module]] = []
    with ExitStack() as hooks:
        for child in names:
            hooks.enter_context(
                child.register_forward_pre_hook(lambda own, _: called.append((names[own], own)))
            )
        probe(backbone, [backbone], size)
    return called


def checked_stages(backbone: nn.Module, size: Sequence[int]) -> Stages:
    """`stages_of`, held against the backbone's own forward pass on an image of that size."""
    try:
        stages = stages_of(backbone)
        walked = probe(backbone, [module for stage in stages for module in stage], size)
        torch.testing.assert_close(walked, probe(backbone, [backbone], size))
    except (AssertionError, AttributeError, RuntimeError, TypeError) as error:
        raise UserError(
            f"{type(backbone).__name__} cannot be cut into stages: those that it declares, or "
            "else conv1, bn1, relu, maxpool and layer1 to layer4, do not give its output.\n"
            "Choose another backbone, or declare them with reidbridge.stages_of."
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

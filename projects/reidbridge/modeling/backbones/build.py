"""fast-reid's backbones, and the stages that a ResNet among them consists of."""

from collections.abc import Sequence

import torch
from fastreid.config import CfgNode
from torch import Tensor, nn

from reidbridge.config import with_overrides
from reidbridge.errors import UserError
from reidbridge.modeling.layers.convolution import speed_up_narrow_maps
from reidbridge.modeling.weights.pretrained import load_pretrained
from reidbridge.registry import BACKBONE_REGISTRY, lookup


def build_backbone(cfg: CfgNode) -> nn.Module:
    options = cfg.MODEL.BACKBONE
    build = lookup(BACKBONE_REGISTRY, options.NAME, "MODEL.BACKBONE.NAME")
    try:
        backbone = build(with_overrides(cfg, ["MODEL.BACKBONE.PRETRAIN", False]))
    except KeyError as error:
        raise UserError(
            f"{options.NAME} has no MODEL.BACKBONE.DEPTH {options.DEPTH!r}. "
            "A ResNet's depths are 18x, 34x, 50x and 101x."
        ) from error
    if options.STEM_POOL == "torchvision":
        if not isinstance(getattr(backbone, "maxpool", None), nn.MaxPool2d):
            raise UserError(
                f"{options.NAME} has no stem pool. Set MODEL.BACKBONE.STEM_POOL fastreid."
            )
        backbone.maxpool = nn.MaxPool2d(3, 2, 1)
    if options.PRETRAIN:
        load_pretrained(backbone, options)
    speed_up_narrow_maps(backbone)
    return backbone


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


def stages_of(backbone: nn.Module, size: Sequence[int]) -> list[list[nn.Module]]:
    """The modules of stages 0 (the stem) to 4, checked against the backbone's own forward."""
    try:
        stem = [backbone.get_submodule(name) for name in ("conv1", "bn1", "relu", "maxpool")]
        stages = [stem, *(_residual_stage(backbone, number) for number in range(1, 5))]
        walked = probe(backbone, [module for stage in stages for module in stage], size)
        torch.testing.assert_close(walked, probe(backbone, [backbone], size))
    except (AssertionError, AttributeError, RuntimeError) as error:
        raise UserError(
            f"IDM cannot be placed inside {type(backbone).__name__}: its output is not that of "
            "conv1, bn1, relu, maxpool and layer1 to layer4 in turn.\nChoose a ResNet, ResNeXt or "
            "ResNeSt, or mix the images themselves with MODEL.IDM.STAGE -1."
        ) from error
    return stages


def _residual_stage(backbone: nn.Module, number: int) -> list[nn.Module]:
    after = getattr(backbone, f"NL_{number}_idx", [])
    non_local = dict(zip(after, getattr(backbone, f"NL_{number}", []), strict=False))
    modules: list[nn.Module] = []
    for index, block in enumerate(backbone.get_submodule(f"layer{number}").children()):
        modules += [block, non_local[index]] if index in non_local else [block]
    return modules

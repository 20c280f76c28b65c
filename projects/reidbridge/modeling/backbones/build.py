"""A registered backbone, with its stem pool and ImageNet weights."""

from fastreid.config import CfgNode
from torch import nn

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

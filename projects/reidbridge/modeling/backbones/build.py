"""The backbone that a config names, with its stem pool and pretrained weights."""

import logging

from fastreid.config import CfgNode
from torch import nn

from reidbridge.config import with_overrides
from reidbridge.errors import UserError
from reidbridge.modeling.weights.pretrained import load_pretrained
from reidbridge.modeling.weights.rescaling import bring_to_trainable_scale
from reidbridge.registry import BACKBONE_REGISTRY, lookup

logger = logging.getLogger(__name__)

_DEPTHS = {
    "build_resnet_backbone": "18x, 34x, 50x or 101x",
    "build_resnext_backbone": "50x, 101x or 152x",
    "build_resnest_backbone": "50x, 101x, 200x or 269x",
    "build_osnet_backbone": "x0_25, x0_5, x0_75 or x1_0",
    "build_vit_backbone": "small or base",
}


def build_backbone(cfg: CfgNode) -> nn.Module:
    options = cfg.MODEL.BACKBONE
    backbone: nn.Module
    if options.NAME.startswith("timm/"):
        from reidbridge.modeling.backbones.from_timm import TimmBackbone  # timm is slow to load

        backbone = TimmBackbone(cfg)
    else:
        backbone = _registered(cfg)
    if options.PRETRAIN and bring_to_trainable_scale(backbone, cfg.INPUT.SIZE_TRAIN):
        logger.info("Its convolutions were scaled down, with the same outputs, so that they train.")
    return backbone


def _registered(cfg: CfgNode) -> nn.Module:
    options = cfg.MODEL.BACKBONE
    build = lookup(BACKBONE_REGISTRY, options.NAME, "MODEL.BACKBONE.NAME")
    try:
        backbone = build(with_overrides(cfg, ["MODEL.BACKBONE.PRETRAIN", False]))
    except KeyError as error:
        advice = f" Set it to {_DEPTHS[options.NAME]}." if options.NAME in _DEPTHS else ""
        raise UserError(
            f"{options.NAME} has no MODEL.BACKBONE.DEPTH {options.DEPTH!r}.{advice}"
        ) from error
    if options.STEM_POOL == "torchvision":
        if not isinstance(getattr(backbone, "maxpool", None), nn.MaxPool2d):
            raise UserError(
                f"{options.NAME} has no stem pool. Set MODEL.BACKBONE.STEM_POOL fastreid."
            )
        backbone.maxpool = nn.MaxPool2d(3, 2, 1)
    if options.PRETRAIN:
        load_pretrained(backbone, options)
    return backbone

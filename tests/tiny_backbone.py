"""A backbone for fast-reid's registry, which loads no part of reidbridge's."""

from collections import OrderedDict

from fastreid.layers import get_norm
from fastreid.modeling import BACKBONE_REGISTRY
from fastreid.modeling.backbones.resnet import BasicBlock
from torch import nn


@BACKBONE_REGISTRY.register()
def tiny_resnet(cfg):
    """fast-reid's ResNet in shape, but narrow enough for a whole run to take a second."""
    layers = OrderedDict(
        conv1=nn.Conv2d(3, 8, 3, padding=1, bias=False),
        bn1=get_norm("BN", 8),
        relu=nn.ReLU(inplace=True),
        maxpool=nn.MaxPool2d(3, 2, ceil_mode=True),
    )
    for number, (before, after) in enumerate([(8, 8), (8, 16), (16, 16), (16, 24)], start=1):
        stride = 2 if number == 2 else 1
        shortcut = nn.Sequential(
            nn.Conv2d(before, after, 1, stride, bias=False), get_norm("BN", after)
        )
        block = BasicBlock(
            before, after, "BN", cfg.MODEL.BACKBONE.WITH_IBN, False, stride, shortcut
        )
        layers[f"layer{number}"] = nn.Sequential(block)
    return nn.Sequential(layers)

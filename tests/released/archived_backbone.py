"""The backbone of the archive's runs, for --import. The stored weights fix its names and widths."""

from collections import OrderedDict

from fastreid.layers import get_norm
from fastreid.modeling.backbones.resnet import BasicBlock
from torch import nn

import reidbridge


@reidbridge.BACKBONE_REGISTRY.register()
def archived_resnet(cfg):
    layers = OrderedDict(
        conv1=nn.Conv2d(3, 4, 3, padding=1, bias=False),
        bn1=get_norm("BN", 4),
        relu=nn.ReLU(inplace=True),
        maxpool=nn.MaxPool2d(3, 2, ceil_mode=True),
        layer1=nn.Sequential(BasicBlock(4, 4, "BN")),
        layer2=nn.Sequential(nn.Conv2d(4, 8, 3, 2, 1, bias=False), get_norm("BN", 8)),
        layer3=nn.Sequential(BasicBlock(8, 8, "BN")),
        layer4=nn.Sequential(nn.Conv2d(8, 16, 1, bias=False), get_norm("BN", 16), nn.ReLU()),
    )
    return nn.Sequential(layers)

"""Torchreid's OSNet checkpoints (Zhou et al., ICCV 2019), which are BoxMOT's stock models."""

from collections import OrderedDict
from pathlib import Path

import onnx
import torch
from fastreid.modeling.backbones.osnet import OSBlock, OSNet
from torch import nn

from reidbridge.deploy.exporters.tracing import traced
from reidbridge.errors import UserError
from reidbridge.modeling.weights.files import State, load_strictly, read_weight_file, tensors_in

_STAGES = ("conv1.conv", "conv2.0.conv3.conv", "conv3.0.conv3.conv", "conv4.0.conv3.conv")


def osnet_graph(path: Path, size: tuple[int, int]) -> onnx.ModelProto:
    content = read_weight_file(path)
    if content.get("format") == "reidbridge":
        raise UserError(f"{path} is a checkpoint of reidbridge's. Use it as it is.")
    state = tensors_in(content)
    if not {"fc.0.weight", *(f"{stage}.weight" for stage in _STAGES)} <= state.keys():
        raise UserError(
            f"{path} is not one of Torchreid's OSNets, plain or IBN.\n"
            "Export it to ONNX with the program that it came from, and import that file."
        )
    network = _osnet(state)
    load_strictly(network, state, path, lambda name: name.startswith("classifier."))
    return traced(network.eval(), torch.zeros(2, 3, *size))


def _osnet(state: State) -> nn.Module:
    """fast-reid's backbone, with Torchreid's last layer and under its names."""
    channels = [len(state[f"{stage}.weight"]) for stage in _STAGES]
    with_ibn = "conv2.0.IN.weight" in state
    backbone = OSNet([OSBlock] * 3, [2, 2, 2], channels, "BN", IN=with_ibn)
    width = len(state["fc.0.weight"])
    layers = OrderedDict(
        backbone.named_children(),
        pool=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        fc=nn.Sequential(nn.Linear(channels[-1], width), nn.BatchNorm1d(width), nn.ReLU()),
    )
    return nn.Sequential(layers)

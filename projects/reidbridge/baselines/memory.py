"""What SpCL and Cluster Contrast share: unit-length rows that follow the batches."""

from typing import Any

import torch
import torch.nn.functional as F
from fastreid.config import CfgNode, configurable
from torch import Tensor

from reidbridge.config.methods import Keys, add_keys
from reidbridge.config.rules import POSITIVE, SHARE
from reidbridge.modeling.losses.base import LossHead

CONTRAST_KEYS = ("MODEL.LOSSES.CONTRAST.",)


def _add(cfg: CfgNode) -> None:
    cfg.MODEL.LOSSES.CONTRAST = CfgNode({"TEMPERATURE": 0.05, "MOMENTUM": 0.2})


_RANGES = {"MODEL.LOSSES.CONTRAST.TEMPERATURE": POSITIVE, "MODEL.LOSSES.CONTRAST.MOMENTUM": SHARE}
add_keys(Keys(_add, ranges=_RANGES))


class MomentumMemory(LossHead):
    """A loss head with such rows.

    Args:
        temperature: of the contrast.
        momentum: the share of a row that survives each image's update.
        instances: the images of one class that stand side by side in a batch.
    """

    memory: Tensor  # [rows, D]

    @configurable
    def __init__(self, *, temperature: float, momentum: float, instances: int) -> None:
        super().__init__()
        self.temperature, self.momentum, self.instances = temperature, momentum, instances
        self.register_buffer("memory", torch.zeros(0, 0))

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        options = cfg.MODEL.LOSSES.CONTRAST
        return {
            "temperature": options.TEMPERATURE,
            "momentum": options.MOMENTUM,
            "instances": cfg.DATALOADER.NUM_INSTANCE,
        }

    @torch.no_grad()
    def update(self, rows: Tensor, embeddings: Tensor) -> None:
        """Move the [N] rows towards the [N, D] embeddings, a class's images one after another."""
        self.memory = self.memory.clone()  # the backward pass needs the old one
        for turn in range(self.instances):
            own, seen = rows[turn :: self.instances], embeddings[turn :: self.instances]
            self.memory[own] = F.normalize(seen.lerp(self.memory[own], self.momentum))

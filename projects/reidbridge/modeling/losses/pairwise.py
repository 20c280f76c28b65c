"""fast-reid's pairwise losses."""

from typing import Any

from fastreid.config import CfgNode, configurable
from fastreid.modeling.losses import pairwise_circleloss, pairwise_cosface
from torch import Tensor

from reidbridge.modeling.losses.base import LossHead, Outputs
from reidbridge.registry import REID_HEADS_REGISTRY


class _PairwiseLoss(LossHead):
    key: str
    function: Any

    @configurable
    def __init__(self, *, margin: float, gamma: float, weight: float = 1.0) -> None:
        super().__init__()
        self.weight, self.options = weight, (margin, gamma)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        options = cfg.MODEL.LOSSES[cls.key]
        return {"margin": options.MARGIN, "gamma": options.GAMMA, "weight": options.SCALE}

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        loss = self.function(outputs.features[outputs.real], outputs.labels, *self.options)
        return {f"loss_{self.key.lower()}": self.weight * loss}


@REID_HEADS_REGISTRY.register()
class CircleLoss(_PairwiseLoss):
    key, function = "CIRCLE", staticmethod(pairwise_circleloss)


@REID_HEADS_REGISTRY.register()
class Cosface(_PairwiseLoss):
    key, function = "COSFACE", staticmethod(pairwise_cosface)

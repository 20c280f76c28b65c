"""The loss that fast-reid's TripletLoss stands for."""

from typing import Any

from fastreid.config import CfgNode, configurable
from fastreid.modeling.losses import triplet_loss
from torch import Tensor

from reidbridge.modeling.losses.base import LossHead, Outputs
from reidbridge.registry import REID_HEADS_REGISTRY


@REID_HEADS_REGISTRY.register()
class TripletLoss(LossHead):
    """fast-reid's triplet loss over both halves together."""

    @configurable
    def __init__(
        self, *, margin: float, weight: float = 1.0, normalise: bool = False, hard: bool = True
    ) -> None:
        super().__init__()
        self.weight, self.options = weight, (margin, normalise, hard)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        options = cfg.MODEL.LOSSES.TRI
        return {
            "margin": options.MARGIN,
            "weight": options.SCALE,
            "normalise": options.NORM_FEAT,
            "hard": options.HARD_MINING,
        }

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        loss = triplet_loss(outputs.features[outputs.real], outputs.labels, *self.options)
        return {"loss_triplet": self.weight * loss}

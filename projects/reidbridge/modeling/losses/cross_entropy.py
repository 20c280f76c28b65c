"""The loss that fast-reid's CrossEntropyLoss stands for."""

from typing import Any

import torch.nn.functional as F
from fastreid.config import CfgNode, configurable
from torch import Tensor

from reidbridge.modeling.losses.base import LossHead, Outputs, loss_heads
from reidbridge.registry import REID_HEADS_REGISTRY


@REID_HEADS_REGISTRY.register()
class CrossEntropyLoss(LossHead):
    """Smoothed cross-entropy of both halves.

    In a batch with mixtures it gives up the share that other heads spend on classifying those.
    """

    @configurable
    def __init__(self, *, smoothing: float, weight: float = 1.0, given_up: float = 0.0) -> None:
        super().__init__()
        self.smoothing, self.weight, self.given_up = smoothing, weight, given_up

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        return {
            "smoothing": cfg.MODEL.LOSSES.CE.EPSILON,
            "weight": cfg.MODEL.LOSSES.CE.SCALE,
            "given_up": sum(head.classification_share(cfg) for head in loss_heads(cfg).values()),
        }

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        weight = self.weight * (1 if outputs.factors is None else 1 - self.given_up)
        logits = outputs.logits[outputs.real]
        loss = F.cross_entropy(logits, outputs.labels, label_smoothing=self.smoothing)
        return {"loss_cls": weight * loss}

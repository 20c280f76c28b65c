"""The bridge and diversity losses. A batch without mixtures contributes none of them."""

from typing import Any

import torch
import torch.nn.functional as F
from fastreid.config import CfgNode, configurable
from torch import Tensor

from reidbridge.errors import UserError
from reidbridge.idm.meta_arch import IDM
from reidbridge.modeling.losses.base import LossHead, Outputs, row_distances
from reidbridge.registry import META_ARCH_REGISTRY, REID_HEADS_REGISTRY


class _MixtureLoss(LossHead):
    name: str
    weight_key: str

    @configurable
    def __init__(self, *, weight: float = 1.0, smoothing: float = 0.0) -> None:
        super().__init__()
        self.weight, self.smoothing = weight, smoothing

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        if not issubclass(META_ARCH_REGISTRY.get(cfg.MODEL.META_ARCHITECTURE), IDM):
            raise UserError(f"{cls.__name__} needs mixtures. Set MODEL.META_ARCHITECTURE IDM.")
        return {"weight": cfg.MODEL.IDM[cls.weight_key], "smoothing": cfg.MODEL.LOSSES.CE.EPSILON}

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        if outputs.factors is None:
            return {}
        return {self.name: self.weight * self.loss(outputs, outputs.factors)}

    def loss(self, outputs: Outputs, factors: Tensor) -> Tensor:
        raise NotImplementedError


@REID_HEADS_REGISTRY.register()
class BridgePredictionLoss(_MixtureLoss):
    """Eq. 6: a mixture is classified as both its parents, in its own proportions."""

    name, weight_key = "loss_bridge_pred", "MU1"

    @classmethod
    def classification_share(cls, cfg: CfgNode) -> float:
        """Eq. 9 weighs the cross-entropy by 1 - μ1."""
        return cfg.MODEL.IDM.MU1

    def loss(self, outputs: Outputs, factors: Tensor) -> Tensor:
        logits = outputs.logits[outputs.mixed]
        parents = outputs.labels.view(2, -1).T
        targets = torch.zeros_like(logits).scatter_add_(1, parents, factors.detach())
        return F.cross_entropy(logits, targets, label_smoothing=self.smoothing)


@REID_HEADS_REGISTRY.register()
class BridgeFeatureLoss(_MixtureLoss):
    """Eq. 7: a mixture lies near each parent, the nearer the greater that parent's share."""

    name, weight_key = "loss_bridge_feat", "MU2"

    def loss(self, outputs: Outputs, factors: Tensor) -> Tensor:
        source, target, mixed = outputs.features.chunk(3)
        distances = torch.stack([row_distances(mixed, source), row_distances(mixed, target)], 1)
        return (factors * distances).sum(1).mean()


@REID_HEADS_REGISTRY.register()
class DiversityLoss(_MixtureLoss):
    """Eq. 8: the factors of a batch spread along the path."""

    name, weight_key = "loss_div", "MU3"

    def loss(self, outputs: Outputs, factors: Tensor) -> Tensor:
        return -factors.var(0, correction=0).clamp_min(1e-12).sqrt().sum()

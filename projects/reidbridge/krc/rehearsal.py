"""The losses that the working and the memory model have in common."""

from typing import Any

import torch
import torch.nn.functional as F
from fastreid.config import CfgNode, configurable
from fastreid.modeling.losses.triplet_loss import (
    hard_example_mining,
    triplet_loss,
    weighted_example_mining,
)
from fastreid.modeling.losses.utils import cosine_dist, euclidean_dist
from torch import Tensor

from reidbridge.modeling.losses.base import LossHead, Outputs
from reidbridge.registry import REID_HEADS_REGISTRY


def soft_triplet_loss(
    features: Tensor, labels: Tensor, margin: float, normalise: bool = False, hard: bool = True
) -> Tensor:
    """Cross-entropy of softmax(hardest positive, hardest negative) against (m, 1 - m).

    The arguments are those of fast-reid's `triplet_loss`.
    """
    same = (labels[:, None] == labels).float()
    distances = (cosine_dist if normalise else euclidean_dist)(features, features)
    hardest = (hard_example_mining if hard else weighted_example_mining)(distances, same, 1 - same)
    log_shares = torch.stack(hardest, 1).log_softmax(1)
    losses = -(margin * log_shares[:, 0] + (1 - margin) * log_shares[:, 1])
    return (losses * (same == 0).any(1)).mean()


@REID_HEADS_REGISTRY.register()
class RehearsalLoss(LossHead):
    """Eq. 2 and 3, or 6 and 7: new images are classified; exemplars only keep their distances."""

    @configurable
    def __init__(
        self,
        *,
        smoothing: float,
        margin: float,
        soft: bool = True,
        class_weight: float = 1.0,
        triplet_weight: float = 1.0,
        normalise: bool = False,
        hard: bool = True,
    ) -> None:
        super().__init__()
        self.smoothing, self.soft, self.options = smoothing, soft, (margin, normalise, hard)
        self.class_weight, self.triplet_weight = class_weight, triplet_weight

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        options = cfg.MODEL.LOSSES
        return {
            "smoothing": options.CE.EPSILON,
            "margin": options.TRI.MARGIN,
            "soft": options.REHEARSAL.TRIPLET == "soft",
            "class_weight": options.CE.SCALE,
            "triplet_weight": options.TRI.SCALE,
            "normalise": options.TRI.NORM_FEAT,
            "hard": options.TRI.HARD_MINING,
        }

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        def triplet(rows: slice, soft: bool) -> Tensor:
            loss = soft_triplet_loss if soft else triplet_loss
            return self.triplet_weight * loss(
                outputs.features[rows], outputs.labels[rows], *self.options
            )

        logits, labels = outputs.logits[outputs.current], outputs.labels[outputs.current]
        entropy = F.cross_entropy(logits, labels, label_smoothing=self.smoothing)
        losses = {
            "loss_cls": self.class_weight * entropy,
            "loss_triplet": triplet(outputs.current, self.soft),
        }
        if outputs.reference_rows:
            losses["loss_exemplar_triplet"] = triplet(outputs.reference, soft=False)
        return losses

"""Distillation of embeddings, which needs no classifier."""

from typing import Any

import torch
import torch.nn.functional as F
from fastreid.config import CfgNode, configurable
from torch import Tensor

from reidbridge.modeling.losses.base import LossHead, Outputs, Rows
from reidbridge.registry import REID_HEADS_REGISTRY

_TEMPERATURE = 0.1
_REPLAY_WEIGHT = 15


@REID_HEADS_REGISTRY.register()
class RelationLoss(LossHead):
    """Who looks like whom in a batch stays as the teacher sees it, where the teacher is right.

    The teacher has not seen this site. So first its cosines are mended by the labels: no stranger
    stays nearer than an image's farthest true match, and no match farther than its nearest
    stranger. The loss is KL(q‖p) of each row's softmax, after LSTKC (Xu et al., AAAI 2024).
    """

    needs_teacher: Rows = "real"

    @configurable
    def __init__(self, *, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        return {"weight": cfg.MODEL.LOSSES.RELATIONS.SCALE}

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        if outputs.teacher is None:
            return {}
        own, taught = (_cosines(side.embeddings[side.real]) for side in (outputs, outputs.teacher))
        same = outputs.labels[:, None] == outputs.labels
        farthest_match = taught.masked_fill(~same, 1).amin(1, keepdim=True)
        nearest_stranger = taught.masked_fill(same, -1).amax(1, keepdim=True)
        mended = torch.where(same, taught.maximum(nearest_stranger), taught.minimum(farthest_match))
        log_p, log_q = ((side / _TEMPERATURE).log_softmax(1) for side in (own, mended))
        divergence = F.kl_div(log_p, log_q, reduction="batchmean", log_target=True)
        return {"loss_relations": self.weight * divergence}


@REID_HEADS_REGISTRY.register()
class FeatureReplayLoss(RelationLoss):
    """Exemplars keep the teacher's embeddings, which leaves the new site free to be learnt.

    Both sides are standardised over the batch, as the working network's neck is in training.
    A run without exemplars keeps the relations instead.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # The teacher need see only the exemplars. On the class, this would refuse a run with none.
        self.needs_teacher = "reference"

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        if outputs.teacher is None or not outputs.reference_rows:
            return super().forward(outputs)
        own, taught = (
            F.batch_norm(side.embeddings[side.reference], None, None, training=True)
            for side in (outputs, outputs.teacher)
        )
        distance = 1 - F.cosine_similarity(own, taught).mean()
        return {"loss_replay": _REPLAY_WEIGHT * self.weight * distance}


def _cosines(embeddings: Tensor) -> Tensor:
    rows = F.normalize(embeddings)
    return rows @ rows.T

"""UCIR: Learning a Unified Classifier Incrementally via Rebalancing (Hou et al., CVPR 2019)."""

import math
from typing import Any

import torch.nn.functional as F
from fastreid.config import CfgNode, configurable
from torch import Tensor

from reidbridge.config.methods import Keys, add_keys
from reidbridge.config.rules import LOGIT_KEYS, POSITIVE
from reidbridge.errors import UserError
from reidbridge.modeling.losses.base import LossHead, Outputs
from reidbridge.registry import REID_HEADS_REGISTRY


def _add(cfg: CfgNode) -> None:
    cfg.MODEL.LOSSES.UCIR = CfgNode({"LESS_FORGET": 5.0, "MARGIN": 0.5, "NEGATIVES": 2})


_READ_BY = {"UCIRLoss": ("MODEL.LOSSES.UCIR.", *LOGIT_KEYS)}
add_keys(Keys(_add, ranges={"MODEL.LOSSES.UCIR.NEGATIVES": POSITIVE}, read_by=_READ_BY))


@REID_HEADS_REGISTRY.register()
class UCIRLoss(LossHead):
    """What Eq. 9 adds to a cosine classifier's cross-entropy, from the second site on.

    Args:
        less_forget: λ_base of Eq. 7, the weight of keeping the teacher's directions (Eq. 6).
        margin, negatives: m and K of Eq. 8, which keeps exemplars from the new classes.
        scale: by which the classifier multiplies its cosines.
    """

    needs_teacher = "real"

    @configurable
    def __init__(self, *, less_forget: float, margin: float, negatives: int, scale: float) -> None:
        super().__init__()
        self.less_forget, self.margin = less_forget, margin
        self.negatives, self.scale = negatives, scale

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        heads, options = cfg.MODEL.HEADS, cfg.MODEL.LOSSES.UCIR
        if heads.CLS_LAYER != "CosSoftmax" or heads.MARGIN:
            raise UserError("UCIRLoss needs MODEL.HEADS.CLS_LAYER CosSoftmax, with a MARGIN of 0.")
        return {
            "less_forget": options.LESS_FORGET,
            "margin": options.MARGIN,
            "negatives": options.NEGATIVES,
            "scale": heads.SCALE,
        }

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        if (teacher := outputs.teacher) is None:
            return {}
        old, new = outputs.first_class, outputs.logits.shape[1] - outputs.first_class
        kept = F.cosine_similarity(
            outputs.embeddings[outputs.real], teacher.embeddings[teacher.real]
        )
        losses = {"loss_less_forget": self.less_forget * math.sqrt(old / new) * (1 - kept).mean()}
        if outputs.reference_rows:
            cosines = outputs.logits[outputs.reference] / self.scale
            own = cosines.gather(1, outputs.labels[outputs.reference, None])
            rivals = cosines[:, old:].topk(min(self.negatives, new)).values
            losses["loss_ranking"] = F.relu(self.margin - own + rivals).mean()
        return losses

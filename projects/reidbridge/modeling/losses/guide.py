"""Distilling MODEL.GUIDE."""

import torch
import torch.nn.functional as F
from torch import Tensor

from reidbridge.modeling.losses.base import LossHead, Outputs

_TEMPERATURE, _WEIGHT = 0.2, 2.5


class GuideLoss(LossHead):
    """The cross-entropy of the guide's and the model's softmax over the batch's other images.

    Only cosines are compared, so the two embeddings may differ in length.
    """

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        if outputs.guidance is None:
            return {}
        rows, share = outputs.guidance
        own = _logits(F.normalize(outputs.embeddings[outputs.current]))
        taught = _logits(rows[outputs.indices[outputs.current]])
        return {"loss_guide": _WEIGHT * share * F.cross_entropy(own, taught.softmax(1))}


def _logits(rows: Tensor) -> Tensor:
    itself = torch.eye(len(rows), dtype=torch.bool, device=rows.device)
    return (rows @ rows.T / _TEMPERATURE).masked_fill(itself, -1e4)

"""iCaRL: Incremental Classifier and Representation Learning (Rebuffi et al., CVPR 2017)."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from reidbridge.krc.selection import PerIdentity
from reidbridge.modeling.losses.base import LossHead, Outputs
from reidbridge.registry import EXEMPLAR_SELECTOR_REGISTRY, REID_HEADS_REGISTRY


@REID_HEADS_REGISTRY.register()
class ICaRLLoss(LossHead):
    """Algorithm 3: a sigmoid for each class, whose target is the teacher's for earlier classes.

    The classifier has no bias, so each logit starts from the odds of one class among all.
    """

    needs_teacher = "real"

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        logits, first = outputs.logits[outputs.real], outputs.first_class
        prior = -math.log(logits.shape[1])
        targets = torch.zeros_like(logits).scatter_(1, outputs.labels[:, None], 1)
        if teacher := outputs.teacher:
            targets[:, :first] = (teacher.logits[teacher.real, :first] + prior).sigmoid()
        loss = F.binary_cross_entropy_with_logits(logits + prior, targets, reduction="sum")
        return {"loss_icarl": loss / len(logits)}


@EXEMPLAR_SELECTOR_REGISTRY.register()
class Herding(PerIdentity):
    """Algorithm 4: each next image brings the exemplars' mean nearest to that of all."""

    def choose(self, embeddings: Tensor) -> np.ndarray:
        chosen: list[int] = []
        for count in range(1, min(self.per_identity, len(embeddings)) + 1):
            means = (embeddings[chosen].sum(0) + embeddings) / count
            distances = (means - embeddings.mean(0)).norm(dim=1)
            distances[chosen] = torch.inf
            chosen.append(int(distances.argmin()))
        return np.array(chosen)

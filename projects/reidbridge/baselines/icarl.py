"""iCaRL: Incremental Classifier and Representation Learning (Rebuffi et al., CVPR 2017)."""

import numpy as np
import torch
import torch.nn.functional as F
from fastreid.config import CfgNode
from torch import Tensor, nn

from reidbridge.config.methods import Keys, add_keys
from reidbridge.config.rules import LOGIT_KEYS
from reidbridge.krc.selection import PerIdentity
from reidbridge.modeling.layers.head import HybridHead
from reidbridge.modeling.losses.base import LossHead, Outputs
from reidbridge.registry import EXEMPLAR_SELECTOR_REGISTRY, REID_HEADS_REGISTRY

_FITTING_STEPS = 20
add_keys(Keys(read_by={"ICaRLLoss": LOGIT_KEYS}))


@REID_HEADS_REGISTRY.register()
class CentredHead(HybridHead):
    """Its rows start as the centroids of centred embeddings.

    An untrained neck leaves a large part that all embeddings share. In the rows it moves all of
    an image's logits together, which a softmax ignores and sigmoids do not.
    """

    def write_centroids(self, features: Tensor, labels: Tensor, first_class: int = 0) -> None:
        super().write_centroids(features - features.mean(0), labels, first_class)


@REID_HEADS_REGISTRY.register()
class ICaRLLoss(LossHead):
    """Algorithm 3: a sigmoid for each class, whose target is the teacher's for earlier classes.

    The classifier has no bias, and the neck centres its input. Left so, the network would have to
    flatten its features to keep hundreds of sigmoids low. So each batch gets the one bias that
    serves it best, and the teacher keeps the last that it was trained with.
    """

    needs_teacher = "real"
    bias: Tensor
    teachers_bias: Tensor

    def __init__(self, cfg: CfgNode | None = None) -> None:
        super().__init__()
        # No buffer, since a finished run drops those, and KRC.FROM_RUN needs this for its teacher.
        self.bias = nn.Parameter(torch.zeros(()), requires_grad=False)
        self.register_buffer("teachers_bias", torch.zeros(()))

    def start_site(self, images: int, batch_size: int, feature_width: int) -> None:
        self.teachers_bias.copy_(self.bias)

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        logits, first = outputs.logits[outputs.real], outputs.first_class
        targets = torch.zeros_like(logits).scatter_(1, outputs.labels[:, None], 1)
        if teacher := outputs.teacher:
            taught = teacher.logits[teacher.real, :first]
            targets[:, :first] = (taught + self.teachers_bias).sigmoid()
        self.fit_bias(logits, targets)
        loss = F.binary_cross_entropy_with_logits(logits + self.bias, targets, reduction="sum")
        return {"loss_icarl": loss / len(logits)}

    @torch.no_grad()
    def fit_bias(self, logits: Tensor, targets: Tensor) -> None:
        """The loss is least where the [N, classes] sigmoids add up to what the targets do."""
        for _ in range(_FITTING_STEPS):
            self.bias.add_(targets.sum().log() - F.logsigmoid(logits + self.bias).logsumexp((0, 1)))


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

"""Cluster Contrast for Unsupervised Person Re-Identification (Dai et al., ACCV 2022)."""

import torch.nn.functional as F
from torch import Tensor

from reidbridge.baselines.memory import CONTRAST_KEYS, MomentumMemory
from reidbridge.config.methods import Keys, add_keys
from reidbridge.modeling.layers.head import centroids
from reidbridge.modeling.losses.base import Labelling, Outputs
from reidbridge.registry import REID_HEADS_REGISTRY

add_keys(Keys(read_by={"ClusterContrastLoss": CONTRAST_KEYS}))


@REID_HEADS_REGISTRY.register()
class ClusterContrastLoss(MomentumMemory):
    """ClusterNCE: each current image picks out its cluster among one row for each."""

    def relabel(self, labelling: Labelling) -> None:
        self.memory = centroids(labelling.embeddings, labelling.labels)

    def forget(self, classes: Tensor) -> None:
        self.memory[classes[classes < len(self.memory)]] = 0

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        embeddings = F.normalize(outputs.embeddings[outputs.current])
        labels, first = outputs.labels[outputs.current], outputs.first_class
        logits = embeddings @ self.memory[first:].T / self.temperature
        self.update(labels, embeddings)
        return {"loss_cluster": F.cross_entropy(logits, labels - first)}

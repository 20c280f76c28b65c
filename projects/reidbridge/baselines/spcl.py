"""SpCL: Self-paced Contrastive Learning with Hybrid Memory (Ge et al., NeurIPS 2020)."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from fastreid.config import configurable
from torch import Tensor

from reidbridge.baselines.memory import CONTRAST_KEYS, MomentumMemory
from reidbridge.clustering.dbscan import JaccardDBSCAN
from reidbridge.clustering.labeller import Labeller
from reidbridge.config import CfgNode, with_overrides
from reidbridge.config.methods import Keys, add_keys
from reidbridge.config.rules import when
from reidbridge.data.pool import Pool
from reidbridge.errors import UserError
from reidbridge.modeling.losses.base import Labelling, Outputs
from reidbridge.registry import CLUSTERER_REGISTRY, REID_HEADS_REGISTRY

_CLUSTERS_KEPT = 0.9  # in the first epoch, which fixes the bar for independence


def _add(cfg: CfgNode) -> None:
    cfg.CLUSTER.EPS_GAP = 0.02  # it also clusters at this much more and less than CLUSTER.EPS


_GAP_COUNTS = when(("CLUSTER.EPS_GAP",), "CLUSTER.NAME", "SelfPaced")
add_keys(Keys(_add, conditions=(_GAP_COUNTS,), read_by={"HybridMemoryLoss": CONTRAST_KEYS}))


@REID_HEADS_REGISTRY.register()
class HybridMemoryLoss(MomentumMemory):
    """Eq. 1: one contrast over the source's classes, the clusters and the lone images.

    The memory has a row for each source class, and then one for each target image (Eq. 3 and 4).
    A cluster's prototype is the mean of its images' rows (Eq. 2).
    """

    labels: Tensor  # [rows], the class of each

    @configurable
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register_buffer("labels", torch.zeros(0, dtype=torch.int64))

    def start_site(self, images: int, batch_size: int, feature_width: int) -> None:
        self.memory = self.memory[:0]

    def relabel(self, labelling: Labelling) -> None:
        first = labelling.first_class
        source = self.memory[:first] if len(self.memory) else labelling.earlier_rows
        assert source is not None
        self.memory = torch.cat([source, labelling.embeddings])
        self.labels = torch.cat([torch.arange(first, device=source.device), labelling.labels])

    def forget(self, classes: Tensor) -> None:
        self.memory[torch.isin(self.labels, classes) | (self.labels < 0)] = 0

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        embeddings, classes = F.normalize(outputs.embeddings[outputs.real]), outputs.logits.shape[1]
        # Images that sit out go to a last column, which is cut off.
        columns = torch.where((self.labels < 0) | (self.labels >= classes), classes, self.labels)
        sums = embeddings.new_zeros(len(embeddings), classes + 1)
        sizes = sums.new_zeros(classes + 1).index_add(0, columns, sums.new_ones(len(columns)))
        means = sums.index_add(1, columns, embeddings @ self.memory.T) / sizes.clamp_min(1)
        losses = F.cross_entropy(
            means[:, :classes] / self.temperature, outputs.labels, reduction="none"
        )
        images = outputs.first_class + outputs.indices[outputs.current]
        self.update(torch.cat([outputs.labels[outputs.reference], images]), embeddings)
        source = {"loss_source": losses[outputs.reference].mean()} if outputs.reference_rows else {}
        return source | {"loss_target": losses[outputs.current].mean()}


@CLUSTERER_REGISTRY.register()
class SelfPaced(Labeller):
    """Keeps the reliable part of DBSCAN's clusters. Every other image is a class of its own."""

    def capacity(self, pool: Pool) -> int:
        return len(pool)

    def __call__(self, embeddings: Tensor, pool: Pool) -> np.ndarray:
        eps, gap = self.cfg.CLUSTER.EPS, self.cfg.CLUSTER.EPS_GAP
        if not gap < eps < 1 - gap:
            raise UserError("SelfPaced needs a CLUSTER.EPS over CLUSTER.EPS_GAP away from 0 and 1.")
        cameras = pool.cameras if pool.cameras.any() else None
        tight, labels, loose = (
            JaccardDBSCAN(with_overrides(self.cfg, ["CLUSTER.EPS", radius]))(embeddings, cameras)
            for radius in (eps - gap, eps, eps + gap)
        )
        return self.reliable(labels, tight, loose)

    def reliable(self, labels: np.ndarray, tight: np.ndarray, loose: np.ndarray) -> np.ndarray:
        """[N] labels without -1, from DBSCAN's at the radius, below it and above it."""
        labels = _with_lone_classes(labels)
        # Eq. 5 and 6, and the best of each in every cluster.
        independence, compactness = (_overlap(labels, other) for other in (loose, tight))
        best = np.zeros((labels.max() + 1, 2))
        np.maximum.at(best, labels, np.stack([independence, compactness], 1))
        if len(ranked := -np.sort(-best[np.bincount(labels) > 1, 0])):
            bar = ranked[min(len(ranked) - 1, round(_CLUSTERS_KEPT * len(ranked)))]
            self.state.setdefault("independence", float(bar))
        independent = best[labels, 0] >= self.state.get("independence", 0)
        return _with_lone_classes(
            np.where(independent & (compactness >= best[labels, 1]), labels, -1)
        )


def _with_lone_classes(labels: np.ndarray) -> np.ndarray:
    return np.where(labels < 0, labels.max() + np.cumsum(labels < 0), labels)


def _overlap(labels: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each image, the intersection over union of its clusters in two clusterings."""
    others = _with_lone_classes(others)
    _, cells, counts = np.unique(
        labels * len(labels) + others, return_inverse=True, return_counts=True
    )
    both = counts[cells]
    return both / (np.bincount(labels)[labels] + np.bincount(others)[others] - both)

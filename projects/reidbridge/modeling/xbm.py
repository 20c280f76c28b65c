"""Cross-batch memory (Wang et al., CVPR 2020) as IDM uses it."""

from typing import Any

import torch
import torch.nn.functional as F
from fastreid.config import CfgNode, configurable
from torch import Tensor

from reidbridge.modeling.losses import Labelling, LossHead, Outputs, row_distances
from reidbridge.registry import REID_HEADS_REGISTRY

_EMPTY = -1


@REID_HEADS_REGISTRY.register()
class XBMLoss(LossHead):
    """A triplet loss whose hardest positives and negatives come from a queue of past features.

    `stale` says what re-clustering does to the current site's entries: "keep" their old cluster
    ids (the authors' code), "drop" them, or "relabel" them with their images' new ids.
    """

    features: Tensor  # [size, F]
    labels: Tensor  # [size]
    indices: Tensor  # [size], the image behind each entry
    cursor: Tensor

    @configurable
    def __init__(
        self, *, margin: float, ratio: float = 1.0, stale: str = "keep", weight: float = 1.0
    ) -> None:
        super().__init__()
        self.margin, self.ratio, self.stale, self.weight = margin, ratio, stale, weight
        self.register_buffer("features", torch.zeros(0, 0))
        self.register_buffer("labels", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("indices", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("cursor", torch.tensor(0))

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        options = cfg.MODEL.LOSSES.XBM
        return {
            "margin": cfg.MODEL.LOSSES.TRI.MARGIN,
            "ratio": options.RATIO,
            "stale": options.STALE,
            "weight": options.SCALE,
        }

    def start_site(self, images: int, batch_size: int, feature_width: int) -> None:
        size = max(int(self.ratio * images), batch_size)
        self.features = self.features.new_zeros(size, feature_width)
        self.labels = self.labels.new_full((size,), _EMPTY)
        self.indices = self.indices.new_zeros(size)
        self.cursor.zero_()

    def relabel(self, labelling: Labelling) -> None:
        stale = self.labels >= labelling.first_class
        if self.stale == "drop":
            self.labels[stale] = _EMPTY
        elif self.stale == "relabel":
            self.labels[stale] = labelling.labels[self.indices[stale]]

    @torch.no_grad()
    def enqueue(self, features: Tensor, labels: Tensor, indices: Tensor) -> None:
        places = (self.cursor + torch.arange(len(labels), device=labels.device)) % len(self.labels)
        self.features.index_copy_(0, places, features)
        self.labels.index_copy_(0, places, labels)
        self.indices.index_copy_(0, places, indices)
        self.cursor.add_(len(labels)).remainder_(len(self.labels))

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        if not self.ratio:
            return {}
        anchors = outputs.features[outputs.real]
        self.enqueue(anchors, outputs.labels, outputs.indices)
        with torch.no_grad():
            # Squared distances, less each anchor's own length, which cannot change its order.
            order = torch.addmm(self.features.square().sum(1), anchors, self.features.T, alpha=-2)
            positive = outputs.labels[:, None] == self.labels
            negative = ~positive & (self.labels != _EMPTY)
            farthest = self.features[order.masked_fill(~positive, -torch.inf).argmax(1)]
            nearest = self.features[order.masked_fill(~negative, torch.inf).argmin(1)]
        gaps = row_distances(anchors, farthest) - row_distances(anchors, nearest)
        return {"loss_xbm": self.weight * (F.relu(gaps + self.margin) * negative.any(1)).mean()}

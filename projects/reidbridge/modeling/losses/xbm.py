"""Cross-batch memory (Wang et al., CVPR 2020)."""

from typing import Any

import torch
import torch.nn.functional as F
from fastreid.config import CfgNode, configurable
from fastreid.modeling.losses.triplet_loss import weighted_example_mining
from fastreid.modeling.losses.utils import cosine_dist, euclidean_dist
from torch import Tensor

from reidbridge.modeling.losses.base import Labelling, LossHead, Outputs, row_distances
from reidbridge.registry import REID_HEADS_REGISTRY

_EMPTY = -1


@REID_HEADS_REGISTRY.register()
class XBMLoss(LossHead):
    """A triplet loss whose hardest positives and negatives come from a queue of past features.

    `stale` says what re-clustering does to the current site's entries: "keep" their old cluster
    ids, "drop" them, or "relabel" them with their images' new ids.
    `normalise` and `hard` choose the distance and the mining, as in `TripletLoss`. Unless it
    `wraps`, a batch that does not fit takes the last places, as in IDM's code.
    """

    features: Tensor  # [size, F]
    labels: Tensor  # [size]
    indices: Tensor  # [size], the image behind each entry
    cursor: Tensor

    @configurable
    def __init__(
        self,
        *,
        margin: float,
        ratio: float = 1.0,
        stale: str = "keep",
        weight: float = 1.0,
        normalise: bool = False,
        hard: bool = True,
        wraps: bool = True,
    ) -> None:
        super().__init__()
        self.margin, self.ratio, self.stale, self.weight = margin, ratio, stale, weight
        self.normalise, self.hard, self.wraps = normalise, hard, wraps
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
            "wraps": options.WRAP,
            "weight": options.SCALE,
            "normalise": cfg.MODEL.LOSSES.TRI.NORM_FEAT,
            "hard": cfg.MODEL.LOSSES.TRI.HARD_MINING,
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

    def forget(self, classes: Tensor) -> None:
        """The whole queue goes, since a stale label does not say whose an entry is."""
        self.features.zero_()
        self.labels.fill_(_EMPTY)

    @torch.no_grad()
    def enqueue(self, features: Tensor, labels: Tensor, indices: Tensor) -> None:
        size, count = len(self.labels), len(labels)
        first = self.cursor if self.wraps else self.cursor.clamp_max(size - count)
        places = (first + torch.arange(count, device=labels.device)) % size
        self.features.index_copy_(0, places, features)
        self.labels.index_copy_(0, places, labels)
        self.indices.index_copy_(0, places, indices)
        after = self.cursor + count
        self.cursor.copy_(after % size if self.wraps else after * (after <= size))

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        if not self.ratio:
            return {}
        anchors = outputs.features[outputs.real]
        self.enqueue(anchors, outputs.labels, outputs.indices)
        positive = outputs.labels[:, None] == self.labels
        negative = ~positive & (self.labels != _EMPTY)
        mine = self._hardest if self.hard else self._weighted
        to_positive, to_negative = mine(anchors, positive, negative)
        losses = F.relu(to_positive - to_negative + self.margin) * negative.any(1)
        return {"loss_xbm": self.weight * losses.mean()}

    def _hardest(self, anchors: Tensor, positive: Tensor, negative: Tensor) -> tuple[Tensor, ...]:
        """Two [N] distances, for [N, size] masks. No [N, size] matrix enters the backward pass."""
        queue = self.features
        if self.normalise:
            anchors, queue = F.normalize(anchors), F.normalize(queue)
        with torch.no_grad():
            # Squared distances, less each anchor's own length, which cannot change its order.
            order = torch.addmm(queue.square().sum(1), anchors, queue.T, alpha=-2)
            farthest = queue[order.masked_fill(~positive, -torch.inf).argmax(1)]
            nearest = queue[order.masked_fill(~negative, torch.inf).argmin(1)]
        distances = row_distances(anchors, farthest), row_distances(anchors, nearest)
        # fast-reid's cosine distance is the squared distance of unit vectors.
        return tuple(map(torch.square, distances)) if self.normalise else distances

    def _weighted(self, anchors: Tensor, positive: Tensor, negative: Tensor) -> tuple[Tensor, ...]:
        distances = (cosine_dist if self.normalise else euclidean_dist)(anchors, self.features)
        return weighted_example_mining(distances, positive.float(), negative.float())

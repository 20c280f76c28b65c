"""A contrastive loss on per-camera centroids, after Wang et al., AAAI 2021."""

from typing import Any

import torch
import torch.nn.functional as F
from fastreid.config import CfgNode, configurable
from torch import Tensor

from reidbridge.modeling.layers.head import centroids
from reidbridge.modeling.losses.base import Labelling, LossHead, Outputs
from reidbridge.registry import REID_HEADS_REGISTRY


@REID_HEADS_REGISTRY.register()
class CameraProxyLoss(LossHead):
    """Contrast each current image with one proxy for each cluster in each camera.

    Within the image's own camera it must pick out its cluster, which the camera's look cannot
    help with. Among all proxies, its cluster's count equally in every camera, which pulls the
    cameras together. With unknown cameras both terms are the usual cluster contrast.
    """

    proxies: Tensor  # [P, D], unit length
    labels: Tensor  # [P]
    cameras: Tensor  # [P]

    @configurable
    def __init__(self, *, temperature: float, momentum: float, weight: float = 1.0) -> None:
        super().__init__()
        self.temperature, self.momentum, self.weight = temperature, momentum, weight
        self.register_buffer("proxies", torch.zeros(0, 0))
        self.register_buffer("labels", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("cameras", torch.zeros(0, dtype=torch.int64))

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        options = cfg.MODEL.LOSSES.PROXY
        return {
            "temperature": options.TEMPERATURE,
            "momentum": options.MOMENTUM,
            "weight": options.SCALE,
        }

    def relabel(self, labelling: Labelling) -> None:
        clustered = labelling.labels >= 0
        pairs = torch.stack([labelling.labels, labelling.cameras], 1)[clustered]
        pairs, members = pairs.unique(dim=0, return_inverse=True)
        self.proxies = centroids(labelling.embeddings[clustered], members)
        self.labels, self.cameras = pairs[:, 0].clone(), pairs[:, 1].clone()

    def forget(self, classes: Tensor) -> None:
        kept = ~torch.isin(self.labels, classes)
        self.proxies, self.labels = self.proxies[kept], self.labels[kept]
        self.cameras = self.cameras[kept]

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        embeddings = F.normalize(outputs.embeddings[outputs.current])
        same_cluster = outputs.labels[outputs.current, None] == self.labels
        same_camera = outputs.cameras[outputs.current, None] == self.cameras
        own = same_cluster & same_camera
        logits = embeddings @ self.proxies.T / self.temperature
        within = F.cross_entropy(logits.masked_fill(~same_camera, -torch.inf), own.byte().argmax(1))
        across = F.cross_entropy(logits, same_cluster / same_cluster.sum(1, keepdim=True))
        with torch.no_grad():
            batch_means = own.T / own.sum(0).clamp_min(1)[:, None] @ embeddings
            moved = F.normalize(batch_means.lerp(self.proxies, self.momentum))
            self.proxies = torch.where(own.any(0)[:, None], moved, self.proxies)
        return {"loss_proxy": self.weight * (within + across)}

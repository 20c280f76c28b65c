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

    An embedding may have several `parts` of one length, such as stripes. Half of the loss then
    goes to their mean cosine and half to each alone, so that every part tells people apart.
    """

    proxies: Tensor  # [P, D], each part of unit length
    labels: Tensor  # [P]
    cameras: Tensor  # [P]

    @configurable
    def __init__(
        self, *, temperature: float, momentum: float, weight: float = 1.0, parts: int = 1
    ) -> None:
        super().__init__()
        self.parts = parts
        self.temperature, self.momentum, self.weight = temperature, momentum, weight
        self.register_buffer("proxies", torch.zeros(0, 0))
        self.register_buffer("labels", torch.zeros(0, dtype=torch.int64))
        self.register_buffer("cameras", torch.zeros(0, dtype=torch.int64))

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        options = cfg.MODEL.LOSSES.PROXY
        backbone = cfg.MODEL.BACKBONE
        striped = backbone.NAME.startswith("timm/") and not cfg.MODEL.HEADS.EMBEDDING_DIM
        return {
            "parts": 1 + striped * backbone.STRIPES,
            "temperature": options.TEMPERATURE,
            "momentum": options.MOMENTUM,
            "weight": options.SCALE,
        }

    def relabel(self, labelling: Labelling) -> None:
        clustered = labelling.labels >= 0
        pairs = torch.stack([labelling.labels, labelling.cameras], 1)[clustered]
        pairs, members = pairs.unique(dim=0, return_inverse=True)
        self.proxies = self._unit_parts(centroids(labelling.embeddings[clustered], members))
        self.labels, self.cameras = pairs[:, 0].clone(), pairs[:, 1].clone()

    def forget(self, classes: Tensor) -> None:
        kept = ~torch.isin(self.labels, classes)
        self.proxies, self.labels = self.proxies[kept], self.labels[kept]
        self.cameras = self.cameras[kept]

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        embeddings = self._unit_parts(outputs.embeddings[outputs.current])
        same_cluster = outputs.labels[outputs.current, None] == self.labels
        same_camera = outputs.cameras[outputs.current, None] == self.cameras
        own = same_cluster & same_camera

        def contrast(cosines: Tensor) -> Tensor:
            logits = cosines / self.temperature
            in_camera = logits.masked_fill(~same_camera, -torch.inf)
            within = F.cross_entropy(in_camera, own.byte().argmax(1))
            return within + F.cross_entropy(
                logits, same_cluster / same_cluster.sum(1, keepdim=True)
            )

        pairs = zip(embeddings.chunk(self.parts, 1), self.proxies.chunk(self.parts, 1), strict=True)
        cosines = [rows @ proxies.T for rows, proxies in pairs]
        loss = contrast(torch.stack(cosines).mean(0))
        if self.parts > 1:
            loss = (loss + torch.stack([*map(contrast, cosines)]).mean()) / 2
        with torch.no_grad():
            batch_means = own.T / own.sum(0).clamp_min(1)[:, None] @ embeddings
            moved = self._unit_parts(batch_means.lerp(self.proxies, self.momentum))
            self.proxies = torch.where(own.any(0)[:, None], moved, self.proxies)
        return {"loss_proxy": self.weight * loss}

    def _unit_parts(self, rows: Tensor) -> Tensor:
        return F.normalize(rows.unflatten(1, (self.parts, -1)), dim=2).flatten(1)

"""Pooling, the neck, and one classifier over every site's identities and clusters."""

from typing import Any

import torch
import torch.nn.functional as F
from fastreid.config import CfgNode, configurable
from fastreid.layers import any_softmax, pooling
from fastreid.modeling.heads import EmbeddingHead
from torch import Tensor, nn

from reidbridge.config.validation import check_choice
from reidbridge.modeling.layers.resizing import adopt_saved_shapes
from reidbridge.registry import REID_HEADS_REGISTRY


def centroids(features: Tensor, labels: Tensor) -> Tensor:
    """[max label + 1, D] unit-length class means of [N, D] features. Label -1 is left out."""
    sums = features.new_zeros(int(labels.max()) + 2, features.shape[1], device="cpu")
    sums.index_add_(0, labels.cpu() + 1, features.cpu())  # on the CPU, in an order all ranks share
    return F.normalize(sums[1:]).to(features.device)


@REID_HEADS_REGISTRY.register()
class HybridHead(EmbeddingHead):
    """fast-reid's head, with its state dict, for classes that come and go.

    The classifier's capacity is fixed within a site and logits are cut to the active classes,
    so DDP and the optimiser are undisturbed by re-clustering.
    """

    weight: nn.Parameter  # [capacity, D]

    @configurable
    def __init__(self, *, neck_bias: bool = False, **options: Any) -> None:
        super().__init__(**options)
        if neck_bias:
            self.bottleneck.requires_grad_()
        self.channels = options["feat_dim"]
        self.register_load_state_dict_pre_hook(adopt_saved_shapes)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        check_choice("MODEL.HEADS.CLS_LAYER", cfg.MODEL.HEADS.CLS_LAYER, any_softmax.__all__)
        check_choice("MODEL.HEADS.POOL_LAYER", cfg.MODEL.HEADS.POOL_LAYER, pooling.__all__)
        return super().from_config(cfg) | {"neck_bias": cfg.MODEL.HEADS.NECK_BIAS}

    def embed(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """[N, C, H, W] to the features for metric losses and the embeddings after the neck."""
        pooled = self.pool_layer(maps)
        embeddings = self.bottleneck(pooled).flatten(1)
        return pooled.flatten(1) if self.neck_feat == "before" else embeddings, embeddings

    def classify(self, embeddings: Tensor, labels: Tensor, classes: int) -> Tensor:
        """[N, classes] logits. Any margin applies to the leading rows, which have `labels`."""
        weight = self.weight[:classes]
        if type(self.cls_layer).__name__ == "Linear":
            return F.linear(embeddings, weight) * self.cls_layer.s
        cosines = F.linear(F.normalize(embeddings), F.normalize(weight))
        if type(self.cls_layer).__name__ == "CosSoftmax" and not self.cls_layer.m:
            return cosines * self.cls_layer.s  # its own pass would make the host wait
        labelled = self.cls_layer(cosines[: len(labels)].clone(), labels)
        return torch.cat([labelled, cosines[len(labels) :] * self.cls_layer.s])

    def resize(self, keep: int, capacity: int) -> None:
        """Keep the first rows and make room for `capacity` in all."""
        kept = self.weight.detach()[:keep]
        self.weight = nn.Parameter(F.pad(kept, (0, 0, 0, capacity - len(kept))))

    @torch.no_grad()
    def write_centroids(self, features: Tensor, labels: Tensor, first_class: int = 0) -> None:
        """Overwrite the rows from `first_class` on with their classes' centroids."""
        rows = centroids(features, labels)
        self.weight[first_class : len(rows)] = rows[first_class:]

"""Which images of a site become exemplars."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from fastreid.config import CfgNode, configurable
from torch import Tensor

from reidbridge.modeling.layers.head import centroids
from reidbridge.registry import EXEMPLAR_SELECTOR_REGISTRY, lookup


def build_selector(cfg: CfgNode) -> Callable[[Tensor, np.ndarray, np.random.Generator], Any]:
    name = cfg.KRC.EXEMPLARS.SELECTOR
    return lookup(EXEMPLAR_SELECTOR_REGISTRY, name, "KRC.EXEMPLARS.SELECTOR")(cfg)


@EXEMPLAR_SELECTOR_REGISTRY.register()
class FarthestFromCentroid:
    """Of identities drawn at random, the images least like their identity's centroid."""

    @configurable
    def __init__(self, *, identities: int, per_identity: int) -> None:
        self.identities, self.per_identity = identities, per_identity

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        options = cfg.KRC.EXEMPLARS
        return {"identities": options.IDENTITIES, "per_identity": options.PER_IDENTITY}

    def __call__(
        self, embeddings: Tensor, labels: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Row numbers among [N, D] unit-length embeddings with [N] labels, none of them -1."""
        own = centroids(embeddings, torch.from_numpy(labels))[labels]
        farthest_first = (embeddings * own).sum(1).argsort(stable=True).cpu().numpy()
        chosen = rng.permutation(np.unique(labels))[: self.identities]
        members = (farthest_first[labels[farthest_first] == label] for label in chosen)
        return np.concatenate([rows[: self.per_identity] for rows in members])

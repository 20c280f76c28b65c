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


class PerIdentity:
    """Draws identities at random, and lets a subclass `choose` among the images of each."""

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
        drawn = rng.permutation(np.unique(labels))[: self.identities]
        members = (np.flatnonzero(labels == label) for label in drawn)
        return np.concatenate([rows[self.choose(embeddings[rows].cpu())] for rows in members])

    def choose(self, embeddings: Tensor) -> np.ndarray:
        """Up to `per_identity` row numbers among one identity's [M, D] embeddings."""
        raise NotImplementedError


@EXEMPLAR_SELECTOR_REGISTRY.register()
class FarthestFromCentroid(PerIdentity):
    """The images least like their identity's centroid."""

    def choose(self, embeddings: Tensor) -> np.ndarray:
        own = centroids(embeddings, torch.zeros(len(embeddings), dtype=torch.int64))
        return (embeddings * own).sum(1).argsort(stable=True)[: self.per_identity].numpy()

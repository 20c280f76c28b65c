"""Pseudo-labels for a site, and what can be said of them without true identities."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from fastreid.utils import comm
from sklearn.metrics import adjusted_rand_score
from torch import Tensor

from reidbridge.data.batches import Purpose, generator
from reidbridge.engine.sites import Site
from reidbridge.errors import UserError
from reidbridge.registry import CLUSTERER_REGISTRY, lookup


def build_clusterer(site: Site) -> Callable[[Tensor, np.ndarray | None], Any]:
    return lookup(CLUSTERER_REGISTRY, site.cfg.CLUSTER.NAME, "CLUSTER.NAME")(site.cfg)


def cluster(site: Site, embeddings: Tensor, epoch: int) -> np.ndarray:
    """[N] labels from 0, with -1 for outliers, the same on every rank."""
    seed = int(generator(site.cfg, Purpose.CLUSTERING, site.number, epoch).integers(2**32))
    torch.manual_seed(seed)
    np.random.seed(seed)
    cameras = site.current.cameras if site.current.cameras.any() else None
    found = build_clusterer(site)(F.normalize(embeddings), cameras)
    labels = comm.all_gather(torch.as_tensor(found).cpu().numpy())[0]
    if labels.shape != (len(embeddings),):
        raise UserError(
            f"{site.cfg.CLUSTER.NAME} returned shape {labels.shape}. A clusterer gives one label "
            f"for each of the {len(embeddings)} images, and -1 for outliers."
        )
    if (labels < 0).all():
        options = site.cfg.CLUSTER
        raise UserError(
            f"No clusters were found among the {len(labels):,} images of {site.name} in epoch "
            f"{epoch + 1}.\nRaise DBSCAN's eps (CLUSTER.EPS, now {options.EPS}) or lower "
            f"CLUSTER.MIN_SAMPLES (now {options.MIN_SAMPLES}), and pass --resume: any earlier "
            "checkpoint is intact."
        )
    return _largest_renumbered(labels, site.capacity)


def _largest_renumbered(labels: np.ndarray, capacity: int) -> np.ndarray:
    """Number the clusters without gaps. Any beyond the classifier's capacity become outliers."""
    names, sizes = np.unique(labels[labels >= 0], return_counts=True)
    kept = np.sort(names[np.argsort(-sizes, kind="stable")[:capacity]])
    return np.where(np.isin(labels, kept), np.searchsorted(kept, labels), -1)


def statistics(
    labels: np.ndarray, cameras: np.ndarray, previous: np.ndarray | None
) -> dict[str, float]:
    clustered = labels >= 0
    sizes = np.bincount(labels[clustered])
    found = {
        "clusters": len(sizes),
        "outlier_share": float(1 - clustered.mean()),
        "largest_cluster_share": float(sizes.max() / len(labels)),
    }
    if cameras.any():
        seen = np.unique(np.stack([labels, cameras], 1)[clustered], axis=0)
        found["single_camera_share"] = float((np.bincount(seen[:, 0]) == 1).mean())
    if previous is not None and (both := clustered & (previous >= 0)).any():
        found["label_agreement"] = float(adjusted_rand_score(previous[both], labels[both]))
    return found

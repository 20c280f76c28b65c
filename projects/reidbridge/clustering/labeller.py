"""Pseudo-labels for a site, and what can be said of them without true identities."""

import inspect
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from fastreid.config import CfgNode
from fastreid.utils import comm
from sklearn.metrics import adjusted_rand_score
from torch import Tensor

from reidbridge.clustering.constraints import obeying
from reidbridge.clustering.linking import Pieces
from reidbridge.data.pool import Pool
from reidbridge.data.tracks import Tracks
from reidbridge.errors import UserError
from reidbridge.registry import CLUSTERER_REGISTRY, lookup


class Labeller:
    """Labels a site before each epoch. Register a subclass, and name it in CLUSTER.NAME.

    Every rank calls it alike, with torch and numpy seeded. It is built anew for each call, so
    that a resumed run labels as an unbroken one does; what it must remember goes in `state`.

    Args:
        cfg: the config at the site.

    Attributes:
        state: tensors, numbers and text, which checkpoints keep. Empty at each site's start.
    """

    def __init__(self, cfg: CfgNode) -> None:
        self.cfg = cfg
        self.state: dict[str, Any] = {}

    def __call__(self, embeddings: Tensor, pool: Pool) -> np.ndarray:
        """[N] labels, with -1 for outliers.

        Args:
            embeddings: [N, D], unit length.
            pool: the N images, with their cameras and any tracks.
        """
        raise NotImplementedError

    def capacity(self, pool: Pool) -> int:
        """The most classes that are kept. The smallest of any more become outliers."""
        unlinked = 2 * pool.tracks.count if pool.tracks else 0  # a track may be cut
        return max(1, len(pool) // self.cfg.CLUSTER.MIN_SAMPLES) + unlinked


class _Clustering(Labeller):
    """For a plain clusterer, which maps features and cameras, or None, to labels.

    It gets the tracks if it has an argument `tracks`, and otherwise a few rows for each.
    """

    def __init__(self, cfg: CfgNode, clusterer: Any) -> None:
        super().__init__(cfg)
        self.clusterer = clusterer

    def __call__(self, embeddings: Tensor, pool: Pool) -> np.ndarray:
        if pool.tracks is None:
            return self._cluster(embeddings, pool.cameras)
        if "tracks" in inspect.signature(self.clusterer).parameters:
            return self._cluster(embeddings, pool.cameras, tracks=pool.tracks)
        pieces = Pieces(embeddings, pool.cameras, pool.tracks, distributed=True)
        return pieces.labels(self._cluster(pieces.rows, pieces.cameras))

    def _cluster(self, rows: Tensor, cameras: np.ndarray, **more: Tracks) -> np.ndarray:
        found = self.clusterer(rows, cameras if cameras.any() else None, **more)
        return _one_label_each(self.cfg, found, len(rows))


def build_labeller(cfg: CfgNode) -> Labeller:
    part = lookup(CLUSTERER_REGISTRY, cfg.CLUSTER.NAME, "CLUSTER.NAME")(cfg)
    return part if isinstance(part, Labeller) else _Clustering(cfg, part)


def label_site(
    cfg: CfgNode,
    state: dict[str, Any],
    embeddings: Tensor,
    pool: Pool,
    capacity: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """[N] labels from 0 and below `capacity`, with -1 for outliers, the same on every rank.

    `state` is the labeller's, and is updated in place.
    """
    seed = int(rng.integers(2**32))
    torch.manual_seed(seed)
    np.random.seed(seed)
    labeller = build_labeller(cfg)
    for name, value in state.items():  # a checkpoint's tensors are on the CPU
        labeller.state[name] = value.to(embeddings.device) if isinstance(value, Tensor) else value
    found = labeller(F.normalize(embeddings), pool)
    state.clear()
    state.update(labeller.state)
    if unfit := [name for name, value in state.items() if not _is_plain(value)]:
        raise UserError(
            f"{cfg.CLUSTER.NAME}'s state[{unfit[0]!r}] could not be read back from a checkpoint.\n"
            "Keep tensors, numbers, text and lists of them. torch.from_numpy converts an array."
        )
    labels = _one_label_each(cfg, found, len(pool))
    if pool.known:
        labels = obeying(labels, embeddings.float().cpu().numpy(), pool.known, pool.tracks)
    labels = comm.all_gather(labels)[0]
    if (labels < 0).all():
        raise UserError(
            f"No clusters were found among the site's {len(pool):,} images.\n"
            f"Raise DBSCAN's eps (CLUSTER.EPS) above {cfg.CLUSTER.EPS or 0.6} or lower "
            f"CLUSTER.MIN_SAMPLES (now {cfg.CLUSTER.MIN_SAMPLES}), and pass --resume: any earlier "
            "checkpoint is intact."
        )
    return _largest_renumbered(labels, capacity)


def _one_label_each(cfg: CfgNode, found: Any, rows: int) -> np.ndarray:
    labels = torch.as_tensor(found).cpu().numpy()
    if labels.shape != (rows,):
        raise UserError(
            f"{cfg.CLUSTER.NAME} returned shape {labels.shape}. A clusterer gives one label "
            f"for each of the {rows} images, and -1 for outliers."
        )
    return labels


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, Tensor) or type(value) in (bool, int, float, str, type(None))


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

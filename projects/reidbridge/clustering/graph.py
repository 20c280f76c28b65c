"""DBSCAN on the pairs of rows that the Jaccard distance finds close."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from sklearn.cluster import DBSCAN
from torch import Tensor

from reidbridge.clustering import crowds, jaccard

_OF_USUAL_COSINE = 0.95


class View(NamedTuple):
    """One way of looking at the rows."""

    points: Tensor  # [N, D]
    encoding: sparse.csr_array  # [N, N]
    averaged: np.ndarray  # [N, k2], the rows that went into each one's encoding


def clusters(view: View, radii: Sequence[float], min_samples: int) -> np.ndarray:
    """[N] labels from 0, and -1 for outliers, at the one of `radii` that gives most clusters."""
    kept, stand_ins = crowds.without_followers(view.points, view.averaged)
    found = (_dbscan(edges, min_samples) for edges in _edges(view.encoding[kept], radii))
    return max(found, key=np.max)[stand_ins]


def reconciled_clusters(
    plain: View, aligned: View, radii: Sequence[float], min_samples: int
) -> np.ndarray:
    """The same from the edges that two views agree on, and the likely ones of either.

    The distance goes by ranks, so each view joins some strangers: the plain one those who share a
    camera's look, the aligned one those who have nobody nearer. Cosines expose both.
    """
    kept, stand_ins = crowds.without_followers(
        aligned.points, np.hstack([plain.averaged, aligned.averaged])
    )
    smoothed = _means(aligned.points, aligned.averaged[kept])

    def reconciled(before: sparse.csr_array, after: sparse.csr_array) -> np.ndarray:
        # Centring erases a person who makes up much of a camera's mean. There `before` stands.
        alone = after.sum(0) + after.sum(1) + 1 < min_samples
        lost = sparse.diags_array(alone.astype(np.float32))
        votes = before + after + lost @ before @ lost
        if after.nnz:
            usual = np.median(jaccard.cosines_at(smoothed, after))
            likely = jaccard.cosines_at(smoothed, votes) >= _OF_USUAL_COSINE * usual
            votes.data += likely
        return _dbscan(votes >= 2, min_samples)

    found = map(reconciled, *(_edges(view.encoding[kept], radii) for view in (plain, aligned)))
    return max(found, key=np.max)[stand_ins]


def _edges(encoding: sparse.csr_array, radii: Sequence[float]) -> Iterator[sparse.csr_array]:
    """For each radius, ones for the pairs of rows within it, each given once."""
    chunks = list(jaccard.close_pairs(encoding, within=max(radii)))
    for radius in radii:
        pairs = [np.stack(ends)[:, distances <= radius] for *ends, distances in chunks]
        rows, columns = np.hstack([np.empty((2, 0), np.int32), *pairs])
        shape = (encoding.shape[0],) * 2
        yield sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)


def _means(points: Tensor, lists: np.ndarray) -> Tensor:
    """The unit-length mean of each list's points, in which one image's noise counts less."""
    bags = torch.from_numpy(np.where(lists < 0, lists[:, :1], lists))
    return F.normalize(F.embedding_bag(bags.to(points.device), points))


def _dbscan(edges: sparse.csr_array, min_samples: int) -> np.ndarray:
    # Only pairs within eps are stored, so any length below the radius serves.
    graph = sparse.csr_matrix(edges + edges.T) + sparse.identity(edges.shape[0], np.float32, "csr")
    return DBSCAN(2.0, min_samples=min_samples, metric="precomputed").fit_predict(graph)

"""DBSCAN on the pairs of rows that the Jaccard distance finds close."""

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


def clusters(view: View, eps: float, min_samples: int) -> np.ndarray:
    """[N] labels from 0, and -1 for outliers."""
    kept, stand_ins = crowds.without_followers(view.points, view.averaged)
    return _dbscan(_edges(view.encoding[kept], eps), min_samples)[stand_ins]


def reconciled_clusters(plain: View, aligned: View, eps: float, min_samples: int) -> np.ndarray:
    """[N] labels from the edges that two views agree on, and the likely ones of either.

    The distance goes by ranks, so each view joins some strangers: the plain one those who share a
    camera's look, the aligned one those who have nobody nearer. Cosines expose both.
    """
    kept, stand_ins = crowds.without_followers(
        aligned.points, np.hstack([plain.averaged, aligned.averaged])
    )
    before, after = (_edges(view.encoding[kept], eps) for view in (plain, aligned))
    # Centring erases a person who makes up much of a camera's mean. There the plain view stands.
    lost = sparse.diags_array((after.sum(0) + after.sum(1) + 1 < min_samples).astype(np.float32))
    votes = before + after + lost @ before @ lost
    if after.nnz:
        smoothed = _means(aligned.points, aligned.averaged[kept])
        usual = np.median(jaccard.cosines_at(smoothed, after))
        likely = jaccard.cosines_at(smoothed, votes) >= _OF_USUAL_COSINE * usual
        votes.data += likely
    return _dbscan(votes >= 2, min_samples)[stand_ins]


def _edges(encoding: sparse.csr_array, eps: float) -> sparse.csr_array:
    """Ones for the pairs of rows within eps, each given once."""
    pairs = [np.stack(chunk[:2]) for chunk in jaccard.close_pairs(encoding, within=eps)]
    rows, columns = np.hstack([np.empty((2, 0), np.int32), *pairs])
    shape = (encoding.shape[0],) * 2
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)


def _means(points: Tensor, lists: np.ndarray) -> Tensor:
    """The unit-length mean of each list's points, in which one image's noise counts less."""
    bags = torch.from_numpy(np.where(lists < 0, lists[:, :1], lists))
    return F.normalize(F.embedding_bag(bags.to(points.device), points))


def _dbscan(edges: sparse.csr_array, min_samples: int) -> np.ndarray:
    # Only pairs within eps are stored, so any length below the radius serves.
    graph = sparse.csr_matrix(edges + edges.T) + sparse.identity(edges.shape[0], np.float32, "csr")
    return DBSCAN(2.0, min_samples=min_samples, metric="precomputed").fit_predict(graph)

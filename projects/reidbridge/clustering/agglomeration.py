"""Exact average linkage with cannot-links, in memory that is linear in the number of rows.

The mean cosine between two clusters is the dot product of their mean rows. No merge raises any
cluster's best similarity, so all mutual nearest neighbours can merge in one round.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

_PRODUCTS_AT_ONCE = 2**23


class Dendrogram(NamedTuple):
    """M merges of `size` leaves, the most similar first."""

    size: int
    pairs: np.ndarray  # [M, 2], a leaf of each side
    similarities: np.ndarray  # [M]

    def labels(self, merges: int | None = None) -> np.ndarray:
        """[size] from 0, after so many merges."""
        return components(self.pairs[:merges], self.size)


def components(pairs: np.ndarray, size: int) -> np.ndarray:
    """[size] labels from 0, equal at both ends of each of the [M, 2] pairs."""
    links = sparse.coo_array((np.ones(len(pairs), bool), pairs.T), (size, size))
    return connected_components(links, directed=False)[1].astype(np.int64)


def group_means(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """[G, D] of [N, D] rows, for [N] groups that are numbered from 0 without gaps."""
    weights = (1 / np.bincount(groups)[groups]).astype(np.float32)
    return sparse.csr_array((weights, (groups, np.arange(len(rows))))) @ rows


def average_linkage(
    rows: np.ndarray, leaves: np.ndarray, apart: np.ndarray, floor: float = -1.0
) -> Dendrogram:
    """Merge until no two clusters that may do so have a mean cosine above `floor`.

    Args:
        rows: [N, D], unit length.
        leaves: [N], numbered from 0. Rows of one leaf are together from the start.
        apart: [K, 2] leaves that never come together.
    """
    means, sizes = group_means(rows, leaves), np.bincount(leaves).astype(np.float32)
    active = stale = np.arange(len(means))
    nearest, best = np.zeros(len(means), np.int64), np.zeros(len(means), np.float32)
    pairs, similarities = [np.empty((0, 2), np.int64)], [best[:0]]
    while True:
        nearest[stale], best[stale] = _nearest(means, stale, active, apart)
        if len(active := active[best[active] > floor]) < 2:
            break
        kept = active[(nearest[nearest[active]] == active) & (active < nearest[active])]
        if not len(kept):  # rounding has broken a tie differently from its two sides
            kept = active[[best[active].argmax()]]
        gone = nearest[kept]
        pairs.append(np.stack([kept, gone], 1))
        similarities.append(best[kept])
        sizes[kept] += sizes[gone]
        means[kept] += (means[gone] - means[kept]) * (sizes[gone] / sizes[kept])[:, None]
        successor = np.arange(len(means))
        successor[gone] = kept
        apart, active = successor[apart], active[successor[active] == active]
        stale = active[np.isin(nearest[active], pairs[-1])]
    order = np.argsort(-np.concatenate(similarities), kind="stable")
    return Dendrogram(len(means), np.concatenate(pairs)[order], np.concatenate(similarities)[order])


def _nearest(
    means: np.ndarray, asked: np.ndarray, active: np.ndarray, apart: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each of `asked`, the most similar other cluster that it may join, and the similarity."""
    ends = np.concatenate([apart, apart[:, ::-1], np.stack([asked, asked], 1)])
    barred = sparse.csr_array((np.ones(len(ends), bool), ends.T), (len(means),) * 2)[asked][
        :, active
    ]
    others, step = means[active], max(64, _PRODUCTS_AT_ONCE // len(active))
    nearest, best = np.empty(len(asked), np.int64), np.empty(len(asked), np.float32)
    for start in range(0, len(asked), step):
        part = slice(start, start + step)
        similarities = means[asked[part]] @ others.T
        similarities[barred[part].nonzero()] = -np.inf
        places = similarities.argmax(1)
        nearest[part], best[part] = active[places], similarities[np.arange(len(places)), places]
    return nearest, best

"""Thinning out crowds of alike rows, such as a parked false detection: M would make M² pairs.

Each function returns the rows that are kept, and for every row the place among them of itself or
of the row whose label it takes.
"""

import numpy as np
import torch
from torch import Tensor

from reidbridge.clustering.jaccard import adjacency

_PROBES = 8
_CELL = 0.02  # of a projection's deviation over all rows
_MOST_FOLLOWERS = 256


def without_copies(points: Tensor, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Keep `most` of any rows too alike for a search to rank: those in one cell of a fine grid."""
    probes = torch.randn(points.shape[1], _PROBES, generator=torch.Generator().manual_seed(0))
    projected = (points @ probes.to(points.device)).cpu().numpy()
    places = projected // (_CELL * projected.std(0) + 1e-6)
    cells = np.unique(places, axis=0, return_inverse=True)[1].ravel()
    order = cells.argsort(kind="stable")
    first_copy = np.searchsorted(cells[order], cells[order])
    surplus = np.arange(len(cells)) - first_copy >= most
    stand_ins = np.arange(len(cells))
    stand_ins[order[surplus]] = order[first_copy[surplus]]
    return np.unique(stand_ins, return_inverse=True)


def without_followers(points: Tensor, lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep a few hundred of any rows whose [N, size] lists name the same neighbour.

    Their encodings all overlap, however tight the crowd. The rest go with the nearest one kept.
    """
    stand_ins = np.arange(len(lists))
    followers = adjacency(lists).tocsc()
    for hub in np.flatnonzero(np.diff(followers.indptr) > _MOST_FOLLOWERS):
        rows = followers.indices[followers.indptr[hub] : followers.indptr[hub + 1]]
        kept, surplus = np.split(rows[stand_ins[rows] == rows], [_MOST_FOLLOWERS])
        if len(surplus):
            stand_ins[surplus] = kept[(points[surplus] @ points[kept].T).argmax(1).cpu().numpy()]
    while (stand_ins[stand_ins] != stand_ins).any():
        stand_ins = stand_ins[stand_ins]
    return np.unique(stand_ins, return_inverse=True)

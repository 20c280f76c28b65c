"""Matching one to one across cameras: whoever has a better match is no candidate for the rest.

Sinkhorn's scaling of the odds, with the option of no match, as in SuperGlue (Sarlin et al., 2020).
"""

from collections.abc import Callable

import numpy as np

_ROUNDS = 30
_ROWS_AT_ONCE = 128
_SHRINKAGE = 0.45  # of a typical leading variance, added to each before whitening
_DIMENSIONS = 256
SAMPLED = 4096  # rows, which are enough for a whitening


def match_chances(ends: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """[E] chances of candidate matches. At each end they add up to about 1 at the most.

    Args:
        ends: [2, E] numbers. A match that is listed several times counts once, at its best odds.
        log_odds: [E], of each match against none, if it had no rival.
    """
    ends = np.sort(np.unique(ends, return_inverse=True)[1].reshape(2, -1), 0)
    _, first, matches = np.unique(ends[0] * ends.size + ends[1], True, True)
    ends, odds, free = ends[:, first], np.zeros(len(first)), np.ones(ends.max(initial=0) + 1)
    np.maximum.at(odds, matches, np.exp(log_odds.astype(float)))
    for _ in range(_ROUNDS):
        claims = np.bincount(ends.ravel(), (odds * free[ends[::-1]]).ravel(), len(free))
        free = np.sqrt(free / (1 + claims))
    return (odds * free[ends[0]] * free[ends[1]])[matches]


def candidates(
    asked: np.ndarray, looks: np.ndarray, count: int, barred: Callable[[slice], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """[A, count] rows that are nearest to each of those asked, and their cosines.

    Args:
        asked, looks: [A, D] and [N, D], unit length.
        barred: from n of those asked to the [n, N] mask of rows that cannot be their match. Where
            too few are left, the list ends in -1.
    """
    found, cosines = np.empty((len(asked), count), np.int64), np.empty((len(asked), count))
    for start in range(0, len(asked), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        block = asked[part] @ looks.T
        block[barred(part)] = -np.inf
        best = np.argpartition(-block, count - 1, 1)[:, :count]
        found[part] = np.take_along_axis(best, np.argsort(-np.take_along_axis(block, best, 1)), 1)
        cosines[part] = np.take_along_axis(block, found[part], 1)
    return np.where(np.isfinite(cosines), found, -1), cosines


def whitening(rows: np.ndarray) -> np.ndarray:
    """[D, d], for [N, D] centred rows. It plays down the few ways, as light, in which all vary."""
    _, lengths, axes = np.linalg.svd(rows, full_matrices=False)
    variances = lengths**2
    typical = variances @ variances / variances.sum()
    return (axes.T / np.sqrt(variances + _SHRINKAGE * typical))[:, :_DIMENSIONS]

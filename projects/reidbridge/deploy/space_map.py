"""A map from one model's embeddings to another's, fitted on pictures that both have embedded."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

_PENALTIES = np.logspace(-3, 2, 11)  # as multiples of the old rows' mean spread in a direction
_NEIGHBOURS = 10


class Fit(NamedTuple):
    cosine: float  # between mapped and true rows, on average
    neighbours: float  # the share of a true row's nearest that it still finds among mapped rows


class SpaceMap(NamedTuple):
    weight: np.ndarray  # [old width, new width]
    bias: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        mapped = rows @ self.weight + self.bias
        return mapped / np.linalg.norm(mapped, axis=1, keepdims=True)

    @classmethod
    def fitted(cls, old: np.ndarray, new: np.ndarray, checked: np.ndarray) -> "SpaceMap":
        """A ridge regression of [N, E] on [N, D] rows, whose penalty the [N] `checked` choose.

        A model that trained on from another mostly keeps its axes. So the regression fits what
        that leaves over, and directions that the pictures do not show stay as they were.
        """
        trials = _ridge_maps(old[~checked], new[~checked], _PENALTIES)
        cosines = [np.vdot(trial(old[checked]), new[checked]) for trial in trials]
        return next(_ridge_maps(old, new, [_PENALTIES[np.argmax(cosines)]]))

    def fit_to(self, old: np.ndarray, new: np.ndarray) -> Fit:
        mapped, count = self(old), max(1, min(_NEIGHBOURS, len(new) // 5))
        wanted, found = (_nearest(new, side, count) for side in (new, mapped))
        kept = (wanted[:, :, None] == found[:, None]).any(2).mean()
        return Fit(float(np.vdot(mapped, new) / len(new)), float(kept))


def _ridge_maps(old: np.ndarray, new: np.ndarray, penalties: Iterable[float]) -> Iterator[SpaceMap]:
    old_mean, new_mean = old.mean(0), new.mean(0)
    x, y = old - old_mean, new - new_mean
    prior = _same_axes(x, y)
    spreads, axes = np.linalg.eigh((x.T @ x).astype(np.float64))
    left_over = axes.T @ (x.T @ (y - x @ prior))
    for penalty in penalties:
        shrunk = left_over / (spreads + penalty * max(spreads.mean(), 1e-12))[:, None]
        weight = (prior + axes @ shrunk).astype(np.float32)
        yield SpaceMap(weight, new_mean - old_mean @ weight)


def _same_axes(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The best [D, E] map that takes each axis to its like. A pair of networks has each twice."""
    width = min(x.shape[1], y.shape[1])
    if x.shape[1] % width or y.shape[1] % width:
        return np.zeros((x.shape[1], y.shape[1]), np.float32)
    before, after = (
        side.reshape(len(side), -1, width).swapaxes(1, 2).reshape(len(side) * width, -1)
        for side in (x, y)
    )
    scales = np.linalg.lstsq(before.T @ before, before.T @ after)[0]
    return np.kron(scales, np.eye(width, dtype=np.float32))


def _nearest(queries: np.ndarray, gallery: np.ndarray, count: int) -> np.ndarray:
    """[N, count] rows of the gallery, without each query's own."""
    cosines = queries @ gallery.T
    np.fill_diagonal(cosines, -np.inf)
    return np.argpartition(-cosines, count - 1)[:, :count]

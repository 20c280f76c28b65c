"""The person to be forgotten, and how they are told from others."""

from dataclasses import dataclass, field

import numpy as np
from sklearn.preprocessing import normalize

from reidbridge.data.crops import Crop, thinned
from reidbridge.deploy.embeddings import SAME_PICTURE

_SHRINKAGE = 0.2  # in mean variances, added in every direction
_ROWS_AT_ONCE = 20_000
_FEWEST_ROWS = 8  # of fewer, nothing says what a stranger scores
_DEVIATIONS_PER_MEDIAN = 1.4826


@dataclass(frozen=True)
class Person:
    """What is known of them.

    Args:
        pictures: crops of them, with digests.
        names: the (entry, identity) under which labelled sites know them.
        least_likeness: from this `likeness` on, a row counts as theirs.
    """

    least_likeness: float
    pictures: list[Crop] = field(default_factory=list)
    names: frozenset[tuple[str, str]] = frozenset()

    @property
    def paths(self) -> list[str]:
        return [picture.path for picture in self.pictures]


def likeness(pictures: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """By how many deviations each of [N, D] unit-length rows stands out as like [P, D] pictures.

    Most rows are strangers', so their median and spread give the scale, whichever model made them.
    A row that is one of the pictures scores infinity.
    """
    found = np.zeros(len(rows))
    if not len(pictures):
        return found
    if len(rows) >= _FEWEST_ROWS:
        # Fisher's transform stretches the cosines near 1, where matches crowd against the bound.
        scores = np.arctanh(SAME_PICTURE * _whitened_cosines(pictures.mean(0), rows))
        scores -= np.median(scores)
        if deviation := _DEVIATIONS_PER_MEDIAN * np.median(np.abs(scores)):
            found = scores / deviation
    return np.where((rows @ pictures.T).max(1) >= SAME_PICTURE, np.inf, found)


def _whitened_cosines(point: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """What sets many rows apart together, such as a camera's look, counts less in these."""
    sample = thinned(rows, _ROWS_AT_ONCE)
    variances, axes = np.linalg.eigh(np.cov(sample.T))
    floor = _SHRINKAGE * variances.mean() + 1e-12
    centre, whitening = sample.mean(0), (axes / np.sqrt(variances + floor)).astype(np.float32)

    def whitened(some: np.ndarray) -> np.ndarray:
        return normalize((some - centre) @ whitening)

    (direction,) = whitened(point[None])
    blocks = np.array_split(rows, -(-len(rows) // _ROWS_AT_ONCE))
    return np.concatenate([whitened(block) @ direction for block in blocks])


def shown(score: float) -> str:
    return "the same picture" if np.isinf(score) else f"likeness {score:.1f}"

"""The person to be forgotten, and how they are told from others."""

from dataclasses import dataclass, field

import numpy as np

from reidbridge.data.crops import Crop
from reidbridge.deploy.embeddings import SAME_PICTURE

_SHRINKAGE = 5  # in mean variances, added in every direction
_ROWS_FOR_SPREAD = 20_000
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
    The score is a linear discriminant, in which what many rows share, such as a camera's look,
    counts less. A row that is one of the pictures scores infinity.
    """
    found = np.zeros(len(rows))
    if not len(pictures):
        return found
    if len(rows) >= _FEWEST_ROWS:
        sample = rows[:: -(-len(rows) // _ROWS_FOR_SPREAD)]
        spread = np.cov(sample.T)
        spread += np.eye(len(spread)) * (_SHRINKAGE * spread.diagonal().mean() + 1e-12)
        scores = rows @ np.linalg.solve(spread, pictures.mean(0) - sample.mean(0)).astype(
            np.float32
        )
        scores -= np.median(scores)
        if deviation := _DEVIATIONS_PER_MEDIAN * np.median(np.abs(scores)):
            found = scores / deviation
    return np.where((rows @ pictures.T).max(1) >= SAME_PICTURE, np.inf, found)


def shown(score: float) -> str:
    return "the same picture" if np.isinf(score) else f"likeness {score:.1f}"

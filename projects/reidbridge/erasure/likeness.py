"""Which rows look like a person. That is only ever a guess."""

import numpy as np
from scipy.stats import norm
from sklearn.preprocessing import normalize

from reidbridge.data.crops import thinned
from reidbridge.deploy.embeddings import SAME_PICTURE

USUAL_LIKENESS = 4.0
_SHRINKAGE = 0.2  # in mean variances, added in every direction
_ROWS_AT_ONCE = 20_000
_FEWEST_ROWS = 8  # of fewer, nothing says what a stranger scores
_SLACK = 0.05  # of a cosine, since a few pictures may be more alike than most
_STRANGERS = (0.1, 0.4)  # quantiles that are strangers' even if half of the rows show the person


def likeness(pictures: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """By how many deviations each of [N, D] unit-length rows stands out as like [P, D] pictures.

    Strangers give the scale, whichever model made the rows. There may be too few strangers for
    that, so a row that is as like the pictures as these are like each other scores at least
    `USUAL_LIKENESS`, and so does every row of a very small gallery.
    """
    if len(rows) < _FEWEST_ROWS:
        return np.full(len(rows), USUAL_LIKENESS)
    # Fisher's transform stretches the cosines near 1, where matches crowd against the bound.
    scores = np.arctanh(SAME_PICTURE * _whitened_cosines(pictures.mean(0), rows))
    (low, high), (z_low, z_high) = np.quantile(scores, _STRANGERS), norm.ppf(_STRANGERS)
    found = z_high + (scores - high) * (z_high - z_low) / max(high - low, 1e-6)
    bar = SAME_PICTURE
    if len(pictures) > 1:
        usual = np.median((pictures * normalize(pictures.sum(0) - pictures)).sum(1))
        bar = usual - min(_SLACK, (1 - usual) / 2)
    alike = rows @ normalize(pictures.sum(0)[None])[0] >= bar
    return np.where(alike, found.clip(USUAL_LIKENESS), found)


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

"""What tracks that were not trained on say of a model, with no identities.

A track's two halves are probably one person, and tracks that share a frame are certainly two.
Strangers come from the same camera, so that its look cannot help to tell them apart.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy import stats
from torch import Tensor

from reidbridge.clustering.colours import ColourStripes
from reidbridge.clustering.linking import camera_centred, cut_at_switches
from reidbridge.data.images import load_image
from reidbridge.data.pool import Pool
from reidbridge.data.resize import Resize

THRESHOLD = "threshold@FAR=1%"
ENOUGH_PAIRS = 30  # of tracks, for a threshold that is more than rough
_CROPS_OF_A_TRACK = 8
_THUMBNAIL = Resize((32, 16))
_FALSE_ACCEPTS = 0.01
_RETURNING = 0.003  # the least share of a camera's pairs of tracks that are one person
_CONFIDENCE = 0.95  # one-sided, of a verdict


class HeldOutTracks:
    """A few evenly spaced crops of each track of a pool. Methods take their [N, D] embeddings."""

    def __init__(self, pool: Pool) -> None:
        assert pool.tracks is not None
        members = [
            rows[np.linspace(0, len(rows) - 1, min(len(rows), _CROPS_OF_A_TRACK)).astype(int)]
            for rows in pool.tracks.members()
        ]
        rows = np.concatenate(members)
        self.paths = [pool.paths[row] for row in rows]
        self._tracks, cameras = pool.tracks.numbers[rows], pool.cameras[rows]
        late = np.concatenate([np.arange(len(own)) >= len(own) / 2 for own in members])

        one_track = self._tracks[:, None] == self._tracks
        self._matches = one_track & (late[:, None] != late)
        in_camera = ~one_track & (cameras[:, None] == cameras)
        self._rivals = np.where(in_camera.any(1, keepdims=True), in_camera, ~one_track)
        self._strangers = in_camera if in_camera.any() else ~one_track
        self._together = pool.tracks.together().toarray()

    def scores(self, embeddings: Tensor) -> list[float]:
        """For each track, the mAP in percent with which its crops find its other half."""
        cosines = _cosines(embeddings)
        asked = np.flatnonzero(self._matches.any(1)).tolist()
        precisions = np.array([self._average_precision(cosines[row], row) for row in asked])
        tracks = self._tracks[asked]
        return [100 * float(precisions[tracks == track].mean()) for track in np.unique(tracks)]

    def _average_precision(self, cosines: np.ndarray, row: int) -> float:
        matches = np.sort(cosines[self._matches[row]])[::-1]
        strangers_ahead = (cosines[self._rivals[row]] >= matches[:, None]).sum(1)
        ranks = np.arange(1, len(matches) + 1)
        return (ranks / (ranks + strangers_ahead)).mean()

    def threshold(self, embeddings: Tensor) -> dict[str, float]:
        """The cosine that 1% of the pairs of people seen together exceed, and their number.

        Few pairs, or a track that passes to its neighbour, can put that too high. So it is capped
        by the same for any two tracks of a camera, which people who come back only raise.
        """
        cosines = _cosines(embeddings)
        found = np.quantile(cosines[self._strangers], 1 - _FALSE_ACCEPTS - _RETURNING)
        if (together := self._together[self._tracks][:, self._tracks]).any():
            found = min(found, np.quantile(cosines[together], 1 - _FALSE_ACCEPTS))
        return {THRESHOLD: float(found), "pairs_seen_together": int(self._together.sum()) // 2}


def without_switches(pool: Pool) -> Pool:
    """Of each track, the longest piece that seems to be one person.

    Colours decide, so that the choice favours neither of the models that are compared.
    """
    assert pool.tracks is not None
    pixels = np.stack([_THUMBNAIL(load_image(path)) for path in pool.paths])
    colours = F.normalize(ColourStripes()(torch.from_numpy(pixels).permute(0, 3, 1, 2).float()))
    looks = camera_centred(colours.numpy(), pool.cameras, pool.tracks.numbers)
    pieces, kept = cut_at_switches(looks, pool.tracks).numbers, []
    for rows in pool.tracks.members():
        longest = rows[pieces[rows] == np.bincount(pieces[rows]).argmax()]
        kept.append(longest if len(longest) > 1 else rows)
    return pool.subset(np.concatenate(kept))


def compare(before: Sequence[float], after: Sequence[float]) -> dict[str, Any]:
    """Two models' scores of the same tracks, with the verdict of a paired t-test."""
    gains, verdict = np.subtract(after, before), "unclear"
    if len(gains) > 1:
        margin = stats.t.ppf(_CONFIDENCE, len(gains) - 1) * gains.std(ddof=1) / len(gains) ** 0.5
        if abs(gains.mean()) > margin:
            verdict = "better" if gains.mean() > 0 else "worse"
    means = {"before": float(np.mean(before)), "after": float(np.mean(after))}
    return {"tracks": len(gains), **means, "verdict": verdict}


def _cosines(embeddings: Tensor) -> np.ndarray:
    rows = F.normalize(embeddings).cpu().numpy()
    return rows @ rows.T

"""Which cameras have people in common, judged from the features alone.

Centring a camera and the camera-aware distance both take for granted that its people also pass
other cameras. Where they do not, the first erases what tells them apart and the second joins
strangers. So a sample of each camera's rows looks for its best match elsewhere, and two yardsticks
from the same data say what a match is worth:

- chance: the best cosine that the row's negative finds. Nobody looks like that, so it is what
  searching so many rows gives by luck;
- a second sighting: the usual cosine of a row and its nearest in the same camera.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from reidbridge.clustering.neighbours import Matches, best_matches

_SAMPLED = 4096  # rows, shared equally among the cameras
_FEWEST_SAMPLED, _MOST_SAMPLED = 32, 16384  # of each camera, and of all
_TIMES_CHANCE = (1.3, 2.0)  # below, no match convinces; above, any does
_LOOKALIKES = 0.2  # the share of rows that a stranger may convince
_TOLERATED = 1.02  # growth of the squared distances of matches
_FAIR_SHARE = 0.25  # of the matches that a camera of its size would get
_MOST_UNMATCHED, _MOST_FAR_FROM_MATCHED = 0.06, 0.02  # shares of all rows
_OWN_CAMERA_FIRST = 0.7  # if other cameras rank first this much less often than by their size


class Crossing(NamedTuple):
    networks: np.ndarray  # [cameras], equal for those to be aligned with each other
    by_nearly_all: bool  # if not, places reserved for other cameras ruin the rows of who stays
    own_camera_first: bool  # even after centring, so that only such places bring in the others
    unmatched: float  # the share of rows whose best match elsewhere is no better than chance

    @property
    def anywhere(self) -> bool:
        return len(np.unique(self.networks)) < len(self.networks)


def survey(points: Tensor, cameras: Tensor) -> Crossing:
    """Judge [N, D] unit-length rows with [N] cameras numbered from 0, in time linear in N."""
    codes = cameras.cpu().numpy()
    sizes, rows = np.bincount(codes), _sample(codes)
    matches = best_matches(centred(points, cameras), cameras, rows)
    here = codes[rows]

    bar = np.clip(np.median(matches.own), *np.outer(_TIMES_CHANCE, matches.chance))
    convincing = matches.other > bar
    convincing &= _beyond_lookalikes(convincing, here)[here]
    pairs = np.stack([rows, matches.rows])[:, convincing]
    networks = _networks(codes[pairs], _helped_by_centring(points, cameras, pairs), sizes)
    return Crossing(networks, *_how_widely(matches, here, sizes, networks))


def centred(points: Tensor, cameras: Tensor) -> Tensor:
    """Each row less its camera's mean, at unit length. A camera's only row stays as it is."""
    means = torch.where(cameras.bincount()[:, None] > 1, _means(points, cameras), 0)
    return F.normalize(points - means[cameras])


def aligned(points: Tensor, cameras: Tensor, networks: np.ndarray) -> Tensor:
    """Move each camera's mean onto its network's, and the mean of all rows to 0.

    For a single network that is `centred`. Separate ones keep the difference between them.
    """
    network = torch.from_numpy(networks).to(cameras)
    apart = _means(points, network[cameras]) - _means(points, torch.zeros_like(cameras))
    return F.normalize(points - (_means(points, cameras) - apart[network])[cameras])


def _means(points: Tensor, groups: Tensor) -> Tensor:
    counts = groups.bincount()[:, None]
    sums = points.new_zeros(len(counts), points.shape[1])
    # index_put_ adds in a fixed order on a GPU, index_add_ on a CPU, and all ranks must agree.
    if points.is_cuda:
        sums.index_put_((groups,), points, accumulate=True)
    else:
        sums.index_add_(0, groups, points)
    return sums / counts


def _sample(cameras: np.ndarray) -> np.ndarray:
    """Rows at random, equally many of each camera. Too many cameras leave out the smallest."""
    sizes = np.bincount(cameras)
    order = np.lexsort((np.random.default_rng(0).random(len(cameras)), cameras))
    places = np.arange(len(order)) - (sizes.cumsum() - sizes)[cameras[order]]
    rows = order[places < max(_FEWEST_SAMPLED, _SAMPLED // len(sizes))]
    return rows[np.argsort(-sizes[cameras[rows]], kind="stable")[:_MOST_SAMPLED]]


def _beyond_lookalikes(convincing: np.ndarray, cameras: np.ndarray) -> np.ndarray:
    """For each camera, whether it has significantly more such rows than strangers explain."""
    expected = _LOOKALIKES * np.bincount(cameras)
    return np.bincount(cameras, convincing) > expected + 2 * np.sqrt(expected) + 1


def _helped_by_centring(points: Tensor, cameras: Tensor, pairs: np.ndarray) -> np.ndarray:
    """For each camera, whether centring draws together those of the [2, M] pairs that it is in.

    It does not where the means differ by who was seen. A row is left out of its own camera's mean.
    """
    ends, seen_by = points[pairs], cameras[pairs]
    sizes = cameras.bincount()[seen_by, None]
    moved = (ends - _means(points, cameras)[seen_by]) * sizes / (sizes - 1).clamp_min(1)
    before, after = ((first - second).square().sum(1) for first, second in (ends, moved))
    closer = (_TOLERATED * before - after).repeat(2).cpu().numpy()
    return np.bincount(seen_by.flatten().cpu().numpy(), closer, int(cameras.max()) + 1) > 0


def _networks(matched: np.ndarray, eligible: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Link two cameras if the second has a fair share of the first one's [2, M] matches."""
    (first, second), counts = np.unique(matched, axis=1, return_counts=True)
    by_size = np.bincount(matched[0])[first] * sizes[second] / (sizes.sum() - sizes[first])
    linked = (counts >= _FAIR_SHARE * by_size) & eligible[first] & eligible[second]
    links = sparse.coo_array((counts[linked], (first[linked], second[linked])), (len(sizes),) * 2)
    return connected_components(links, directed=False)[1]


def _how_widely(
    matches: Matches, cameras: np.ndarray, sizes: np.ndarray, networks: np.ndarray
) -> tuple[bool, bool, float]:
    """The last three fields of `Crossing`."""
    stands_for = sizes[cameras] / np.bincount(cameras)[cameras] / sizes.sum()
    unmatched = stands_for @ (matches.other <= matches.chance)
    far_from_matched = stands_for @ (matches.other < np.median(matches.other) / 2)
    first_elsewhere = stands_for @ (matches.other > matches.own)
    by_size = stands_for @ (1 - sizes / np.bincount(networks, sizes)[networks])[cameras]
    nearly_all = unmatched <= _MOST_UNMATCHED and far_from_matched <= _MOST_FAR_FROM_MATCHED
    return bool(nearly_all), bool(first_elsewhere < _OWN_CAMERA_FIRST * by_size), float(unmatched)

"""Clustering with tracks. A track is probably one person; two in one frame are certainly not.

Tracks are first cut where they seem to pass to someone else. Each piece then enters the clustering
as a few rows, however long it is, since its near copies would fill each other's neighbour lists.
"""

import numpy as np
import torch
from fastreid.utils import comm
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.preprocessing import normalize
from torch import Tensor

from reidbridge.clustering.agglomeration import components, group_means
from reidbridge.clustering.matching import SAMPLED, candidates, match_chances, whitening
from reidbridge.data.crops import thinned
from reidbridge.data.sampler import rows_by_label
from reidbridge.data.tracks import Tracks

_ROWS_OF_A_PIECE = 4
_PULL = 0.8  # the share of its piece's mean in each of those rows
_WINDOW = 4  # crops on each side of a possible switch
_CUT_BELOW = 0.3  # of the cosine across a usual track's weakest gap
_JOIN_ABOVE = 2.0  # deviations of strangers' cosines, above their median
_OF_OWN_HALVES = 0.5
_PRIOR_TRACKS = 4  # at the mean of all cameras, in each camera's mean
_STRANGER_PAIRS, _PAIR_CHUNKS = 20_000, 20  # all at once, their rows would take 0.5 GB
_QUARTILE_GAP = 1.349  # in deviations of a normal distribution
_MOST_COMPARED = 2048  # pieces of one cluster
_RIVALRY = 1.0  # what a link loses for each of its ends, per unit by which a rival is better
_NEVER = 1e9
_CANDIDATES, _TIMES_CHANCE = 16, 1.3
_EVEN_ODDS, _TEMPERATURE = 0.3, 0.06  # of a match's cosine, as shares of a usual link's


class Pieces:
    """The tracks of N crops, as M rows for a clusterer.

    Args:
        points: [N, D], unit length.
        cameras: [N], numbered from 0.
        distributed: take the first rank's cuts, since all must search the same rows.

    Attributes:
        rows: [M, D], unit length.
        cameras: [M].
        owners: [M], the piece that each row stands for.
    """

    def __init__(
        self, points: Tensor, cameras: np.ndarray, tracks: Tracks, distributed: bool
    ) -> None:
        features, tracks = points.cpu().numpy(), tracks.with_lone_crops()
        looks = camera_centred(features, cameras, tracks.numbers)
        pieces = cut_at_switches(looks, tracks)
        self._pieces: Tracks = comm.all_gather(pieces)[0] if distributed else pieces
        members = self._pieces.members()
        self._looks, self._seen_by = _means(looks, members), cameras[[own[0] for own in members]]
        self._own_halves = _cosine_of_halves(looks, members)

        chunks = [np.array_split(own, min(len(own), _ROWS_OF_A_PIECE)) for own in members]
        self.owners = np.repeat(np.arange(len(members)), [len(own) for own in chunks])
        rows = _PULL * _means(features, members)[self.owners]
        rows += (1 - _PULL) * _means(features, [chunk for own in chunks for chunk in own])
        self.rows = torch.from_numpy(normalize(rows)).to(points.device)
        self.cameras = self._seen_by[self.owners]

    def labels(self, of_rows: np.ndarray, most_cross: bool = False) -> np.ndarray:
        """[N] from the rows' [M]. An unlinked piece is a class, or as a single crop -1.

        A distance that goes by ranks also joins strangers who have no nearer neighbour. So linked
        pieces must be more alike than strangers are, and half as alike as the two halves of a
        track. Where most people pass several cameras, the rest are then matched one to one.
        """
        bar = max(_stranger_bar(self._looks, self._seen_by), _OF_OWN_HALVES * self._own_halves)
        clusters = _commonest(of_rows, self.owners)
        people = self._split(clusters, bar)
        if most_cross:
            people = self._matched(np.unique(people, return_inverse=True)[1])
        labels = people[self._pieces.numbers]
        is_class = np.bincount(labels) > 1
        return np.where(is_class[labels], is_class.cumsum()[labels] - 1, -1)

    def _split(self, clusters: np.ndarray, bar: float) -> np.ndarray:
        """Cut each cluster of pieces below a mean cosine, and between those seen together."""
        people, together = np.arange(len(clusters)), self._pieces.together()
        for cluster in rows_by_label(clusters):
            for pieces in np.array_split(cluster, len(cluster) // _MOST_COMPARED + 1):
                if len(pieces) > 1:
                    distances = 1 - self._contested_cosines(pieces)
                    distances[together[pieces][:, pieces].toarray()] = _NEVER
                    tree = hierarchy.linkage(squareform(distances, checks=False), "average")
                    people[pieces] = pieces[hierarchy.fcluster(tree, 1 - bar, "distance") - 1]
        return people

    def _matched(self, people: np.ndarray) -> np.ndarray:
        """Join, in pairs, the people who have been seen in none of each other's cameras.

        Two sightings of one person that stay apart would be trained apart, and never be linked.
        Nobody is joined unless their best matches beat chance, which is what their negatives find.
        """
        looks = normalize(self._looks @ whitening(thinned(self._looks, SAMPLED)))
        means, sizes = group_means(looks, people), np.bincount(people)
        links = (sizes * (means**2).sum(1) - 1)[sizes > 1] / (sizes[sizes > 1] - 1)  # mean cosines
        means, seen = normalize(means), np.zeros((len(means), self._seen_by.max() + 1), np.float32)
        seen[people, self._seen_by] = 1
        (others, cosines), (_, chance) = (
            candidates(asked, means, min(_CANDIDATES, len(means)), lambda n: seen[n] @ seen.T > 0)
            for asked in (means, -means)
        )
        listed, able = others >= 0, others[:, 0] >= 0
        if not (len(links) and able.any()):
            return people
        if np.median(cosines[able, 0]) < _TIMES_CHANCE * abs(np.median(chance[able, 0])):
            return people
        ends = np.stack([listed.nonzero()[0], others[listed]])
        log_odds = (cosines[listed] / max(np.median(links), 0.1) - _EVEN_ODDS) / _TEMPERATURE
        return components(ends.T[match_chances(ends, log_odds) > 0.5], len(means))[people]

    def _contested_cosines(self, pieces: np.ndarray) -> np.ndarray:
        """[n, n], lowered where a piece has a better match in the other's camera, as in CSLS.

        In its own camera, a piece's best match is as good as a usual track's other half.
        """
        cosines = self._looks[pieces] @ self._looks[pieces].T
        np.fill_diagonal(cosines, self._own_halves)
        cameras = np.unique(self._seen_by[pieces], return_inverse=True)[1]
        best = np.stack([cosines[:, cameras == c].max(1) for c in range(cameras.max() + 1)], 1)
        shortfall = best[:, cameras] - cosines
        return cosines.clip(max=1) - _RIVALRY * (shortfall + shortfall.T)


def _means(rows: np.ndarray, groups: list[np.ndarray]) -> np.ndarray:
    """The unit-length mean of each group of row numbers."""
    starts = np.cumsum([0, *map(len, groups[:-1])])
    return normalize(np.add.reduceat(rows[np.concatenate(groups)], starts))


def _cosine_of_halves(looks: np.ndarray, groups: list[np.ndarray]) -> float:
    halves = [half for rows in groups if len(rows) > 1 for half in np.array_split(rows, 2)]
    if not halves:
        return 0.0
    means = _means(looks, halves)
    return float(np.median((means[::2] * means[1::2]).sum(1)))


def camera_centred(rows: np.ndarray, cameras: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """Each row less its camera's mean, in which a track counts once however long it is."""
    weights = (1 / np.bincount(tracks)[tracks]).astype(rows.dtype)
    by_camera = sparse.csr_array((weights, (cameras, np.arange(len(rows)))))
    overall = weights @ rows / (weights.sum() + 1)
    sums, counts = by_camera @ rows + _PRIOR_TRACKS * overall, by_camera.sum(1) + _PRIOR_TRACKS
    return normalize(rows - (sums / counts[:, None])[cameras])


def _stranger_bar(looks: np.ndarray, cameras: np.ndarray) -> float:
    """From pairs of rows in one camera. The few pairs of one person hardly move a quartile."""
    rng = np.random.default_rng(0)
    order, sizes = cameras.argsort(kind="stable"), np.bincount(cameras)
    left = rng.integers(len(looks), size=_STRANGER_PAIRS)
    right = order[(sizes.cumsum() - sizes)[cameras[left]] + rng.integers(sizes[cameras[left]])]
    if not (apart := left != right).any():
        return -1.0
    chunks = np.array_split(np.stack([left, right])[:, apart], _PAIR_CHUNKS, axis=1)
    cosines = np.concatenate([np.einsum("ij,ij->i", *looks[pairs]) for pairs in chunks])
    low, median, high = np.quantile(cosines, [0.25, 0.5, 0.75])
    return float(median + _JOIN_ABOVE * (high - low) / _QUARTILE_GAP)


def cut_at_switches(looks: np.ndarray, tracks: Tracks) -> Tracks:
    """The same crops in pieces, cut where the two sides are far less alike than in most tracks."""
    waiting = [_in_order(looks, rows, tracks) for rows in reversed(tracks.members())]
    weakest = [_cosines_across(looks[rows]).min() for rows in waiting if len(rows) > 1]
    bar = _CUT_BELOW * np.median(weakest or 0)
    numbers, count = np.empty_like(tracks.numbers), 0
    while waiting:
        rows = waiting.pop()
        if len(rows) > 1 and (across := _cosines_across(looks[rows])).min() < bar:
            waiting += reversed(np.split(rows, [across.argmin() + 1]))
        else:
            numbers[rows], count = count, count + 1
    return Tracks(numbers, tracks.moments)


def _in_order(looks: np.ndarray, rows: np.ndarray, tracks: Tracks) -> np.ndarray:
    """Without frames, from one extreme of a track's looks to the other."""
    if len(rows) < 3 or (tracks.moments[rows] >= 0).all():
        return rows
    own = looks[rows]
    first = own[(own @ own.mean(0)).argmin()]
    return rows[(own @ (first - own[(own @ first).argmin()])).argsort(kind="stable")]


def _cosines_across(looks: np.ndarray) -> np.ndarray:
    """[n - 1]: at each gap between n crops, the mean cosine of those just before and just after."""
    sums = np.vstack([np.zeros_like(looks[:1]), looks.cumsum(0)])
    gaps = np.arange(1, len(looks))
    starts, stops = np.maximum(gaps - _WINDOW, 0), np.minimum(gaps + _WINDOW, len(looks))
    products = ((sums[gaps] - sums[starts]) * (sums[stops] - sums[gaps])).sum(1)
    return products / ((gaps - starts) * (stops - gaps))


def _commonest(labels: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """For each owner its rows' commonest label, or -1 if they are all outliers."""
    shape = (owners.max() + 1, labels.max() + 2)
    votes = sparse.csr_array((np.where(labels < 0, 0.01, 1), (owners, labels + 1)), shape)
    return votes.argmax(1) - 1

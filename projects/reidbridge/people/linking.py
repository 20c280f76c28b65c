"""Grouping tracks into people, with no threshold to set.

Tracks are compared after each camera's mean is subtracted and the rest is partly whitened. Average
linkage then merges them until a link is no better than a lookalike among so many people would be.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reidbridge.clustering.agglomeration import average_linkage, components
from reidbridge.clustering.matching import SAMPLED, whitening
from reidbridge.data.answers import Knowledge
from reidbridge.people.index import Index, unit
from reidbridge.people.tracks import cameras_of, seen_together

_PRIOR_TRACKS = 4  # in a camera's mean, at that of all cameras; and in that, at 0
_TIE_BREAKER = 0.02  # the length of the noise that keeps copies from merging one pair at a time
# A network that was trained on a site keeps its clusters apart, even two of one person. A joined
# guide has not seen them, so beside it the network's columns are scaled down.
_BESIDE_GUIDE = 0.35
_PRIOR_SPREAD = 0.1
_PER_LOG_ODDS, _OF_RARITY = 0.7, 0.4  # the bar's rise, in deviations of strangers' cosines
# A model with more numbers spreads strangers less, but has lookalikes all the same.
_USUAL_SPREAD, _LEAST_SPREAD, _OWN_SPREAD_SHARE = 0.09, 0.08, 0.25
_WEAKEST_LINK = 3.4  # below the median link, in distances from that to the upper quartile
_LEAST_DISTANCE, _FEW_LINKS = 0.07, 4
_DOUBT = 1.2  # the factor on the bar, either way, that gives the range of the count


class Linking(NamedTuple):
    labels: np.ndarray  # [T] from 0
    bar: float  # the mean cosine that two groups of tracks need to be one person
    fewest: int
    most: int


class Linker:
    """Holds what the tracks of an index look like.

    Attributes:
        looks: [T, D] unit-length rows, whose cosines compare tracks across cameras.
        spread: the deviation of strangers' cosines.
    """

    def __init__(self, index: Index) -> None:
        self.tracks = index.tracks
        self.place = {track.key: at for at, track in enumerate(self.tracks)}
        self.cameras, self.together = cameras_of(self.tracks), seen_together(self.tracks)
        self.looks = _looks(index, self.cameras)
        self.spread = _spread(self.looks, self.together)

    def link(self, known: Knowledge) -> Linking:
        leaves, apart = self._constraints(known, np.arange(len(self.tracks)))
        tree = average_linkage(self.looks, leaves, apart, floor=0)
        people = tree.size - np.arange(1, len(tree.pairs) + 1)  # after each merge

        def merges(bars: np.ndarray) -> int:
            """As many as pass their bars by the most in all."""
            return int(np.cumsum([0, *(tree.similarities - bars)]).argmax())

        links = tree.similarities[: merges(self._bar(people))]
        most, taken, fewest = (
            merges(self._bar(people, factor).clip(_least_like(links, factor)))
            for factor in (_DOUBT, 1, 1 / _DOUBT)
        )
        bar = max(float(self._bar(np.array(tree.size - taken))), _least_like(links))
        return Linking(tree.labels(taken)[leaves], bar, tree.size - fewest, tree.size - most)

    def regroup(self, rows: np.ndarray, known: Knowledge, bar: float) -> np.ndarray:
        """Labels from 0 for some tracks, such as those of the people whom an answer concerns."""
        leaves, apart = self._constraints(known, rows)
        return average_linkage(self.looks[rows], leaves, apart, bar).labels()[leaves]

    def places(self, known: Knowledge, same: bool) -> np.ndarray:
        """[K, 2] tracks that are known to be, or not to be, one person."""
        pairs = [[self.place[first], self.place[second]] for first, second in known.pairs(same)]
        return np.array(pairs, np.int64).reshape(-1, 2)

    def _constraints(self, known: Knowledge, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A leaf for each of those tracks, and [K, 2] leaves that are different people."""
        position = np.full(len(self.tracks), -1)
        position[rows] = np.arange(len(rows))

        def among(*pairs: np.ndarray) -> np.ndarray:
            found = position[np.concatenate(pairs)]
            return found[(found >= 0).all(1)]

        leaves = components(among(self.places(known, True)), len(rows))
        return leaves, leaves[among(self.places(known, False), self.together)]

    def _bar(self, people: np.ndarray, factor: float = 1) -> np.ndarray:
        """It rises with the log odds against a link: with more people, and fewer who return."""
        returns = np.maximum(len(self.tracks) - people, 1)
        log_odds = np.log(people) + _OF_RARITY * np.log(people / returns)
        own = max(self.spread, _LEAST_SPREAD)
        spread = _USUAL_SPREAD * (own / _USUAL_SPREAD) ** _OWN_SPREAD_SHARE
        return np.tanh(factor * spread * _PER_LOG_ODDS * log_odds).clip(0)


def _least_like(links: np.ndarray, factor: float = 1) -> float:
    """Where links are strong, as a trained model's are, one far below them is a lookalike's.

    Only the stronger half of the links is measured, since the weaker holds those lookalikes. Few
    links say little, and leave more room.
    """
    if not len(links):
        return 0
    median, quartile = np.quantile(links, [0.5, 0.75])
    distance = max(quartile - median, _LEAST_DISTANCE) * (1 + _FEW_LINKS / len(links))
    return max(0, median - _WEAKEST_LINK / factor * distance)


def _looks(index: Index, cameras: np.ndarray) -> np.ndarray:
    rng, counts = np.random.default_rng(0), np.bincount(cameras)[:, None]
    scales = np.ones(index.rows.shape[1], np.float32)
    scales[: -index.guide_width] = _BESIDE_GUIDE  # none, without a guide

    def rows(part: slice | np.ndarray) -> np.ndarray:
        return unit(index.rows[part] * scales)

    sums = np.zeros((len(counts), len(scales)), np.float32)
    for part in index.blocks():
        sums += np.float32(cameras[part] == np.arange(len(counts))[:, None]) @ rows(part)
    overall = sums.sum(0) / (len(cameras) + _PRIOR_TRACKS)
    means = ((sums + _PRIOR_TRACKS * overall) / (counts + _PRIOR_TRACKS)).astype(np.float32)
    sample = np.sort(rng.permutation(len(cameras))[:SAMPLED])
    axes = whitening(unit(rows(sample) - means[cameras[sample]]))
    looks = np.empty((len(cameras), axes.shape[1]), np.float32)
    for part in index.blocks():
        noise = unit(rng.standard_normal(looks[part].shape, np.float32))
        centred = rows(part) - means[cameras[part]]
        looks[part] = unit(unit(centred @ axes) + _TIE_BREAKER * noise)
    return looks


def _spread(looks: np.ndarray, together: np.ndarray) -> float:
    """From pairs that are strangers: those with a negative cosine, and those seen together."""
    sample = looks[:: -(-len(looks) // 1024)]
    cosines = (sample @ sample.T)[np.triu_indices(len(sample), 1)]
    beside = np.einsum("kd,kd->k", *looks[together[:: len(together) // SAMPLED + 1].T])
    strangers = np.concatenate([cosines[cosines < 0], beside, [_PRIOR_SPREAD]])
    return float(np.sqrt(np.mean(strangers**2)))


def keep_numbers(
    labels: np.ndarray, earlier: Sequence[int] | np.ndarray, unused: int
) -> np.ndarray:
    """[T] people's numbers. Each earlier one goes to the group that has most of its tracks.

    Args:
        earlier: [T], with 0 for a track that had none.
        unused: the first number that nobody has ever had.
    """
    pairs, counts = np.unique(np.stack([labels, earlier], 1), axis=0, return_counts=True)
    numbers, taken = dict[int, int](), {0}
    for label, number in pairs[np.lexsort((pairs[:, 1], -counts))].tolist():
        if label not in numbers and number not in taken:
            numbers[label] = number
            taken.add(number)
    new = [label for label in dict.fromkeys(labels.tolist()) if label not in numbers]
    numbers |= {label: unused + at for at, label in enumerate(new)}
    return np.array([numbers[label] for label in labels.tolist()], np.int64)

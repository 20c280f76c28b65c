"""Which track to ask about next, and beside which others."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from reidbridge.clustering.agglomeration import components
from reidbridge.clustering.matching import candidates, match_chances
from reidbridge.data.answers import TO_SCORE, Answer, Knowledge, TrackKey, latest
from reidbridge.data.crops import digest_of
from reidbridge.people.index import Index, stored_indexes
from reidbridge.people.linking import Linker
from reidbridge.people.scoring import best_matches, drawn_tracks

CANDIDATES = 8
TO_TEACH = "teach"
_RANDOM_EVERY = 5  # questions
_NEIGHBOURS = 32  # of a track, from which its candidates come
_TRACKS_AT_ONCE, _DRAWN_AT_ONCE = 1024, 256
# A pair's odds are even at this share of link's bar, and grow e-fold with this share of the
# deviation of strangers' cosines.
_EVEN_ODDS, _TEMPERATURE = 0.3, 0.3
_CONFIRMED = 30  # log odds
_MODELS = 6  # whose best matches a random question shows


class Question(NamedTuple):
    track: int
    candidates: list[int]
    purpose: str


class Questions:
    """Tracks are looked at in a random order, which depends on their names alone.

    Attributes:
        matches: for each model that has indexed the site, its best match for each drawn track.
    """

    def __init__(self, site: Path, linker: Linker, answers: Sequence[Answer]) -> None:
        self.site, self.linker, self.keys = site, linker, [*linker.place]
        self._order = np.argsort([digest_of(ascii(key).encode()) for key in self.keys])
        ends = np.concatenate([linker.together, linker.together[:, ::-1]]).T
        self._together = sparse.csr_array((np.ones(len(ends.T), bool), ends), (len(self.keys),) * 2)
        self._neighbours = np.full((len(self.keys), min(_NEIGHBOURS, len(self.keys))), -1, np.int32)
        self._cosines = np.zeros(self._neighbours.shape, np.float32)
        self._pool, self._drawn = self._order[:0], list[int]()
        self.matches: dict[Path, dict[TrackKey, TrackKey]] = {}
        self._widen_pool()
        self._draw([linker.place[key] for key in drawn_tracks(answers)])

    def next(
        self, answers: Sequence[Answer], known: Knowledge, people: np.ndarray, bar: float
    ) -> Question | None:
        """None when nothing is left to ask."""
        settled = _Settled(self.linker, answers, known)
        asked = [self.linker.place[key] for key in drawn_tracks(answers)]
        for track in asked:  # a new model has best matches that nobody has judged
            if unjudged := settled.open_among(track, self._best_matches(track)):
                return Question(track, unjudged, TO_SCORE)
        count = len({answer.question for answer in answers} - {""})
        if count % _RANDOM_EVERY == _RANDOM_EVERY - 1 and (
            drawn := self._random({*asked}, settled)
        ):
            return drawn
        while not (question := self._most_telling(settled, people, bar)) and self._widen_pool():
            pass
        return question

    def _random(self, asked: set[int], settled: "_Settled") -> Question | None:
        """Every model's best match is shown, so that the question flatters none."""
        if not self.linker.cameras.any():
            return None
        for track in self._order.tolist():
            if track in asked:
                continue
            if track not in self._drawn:
                self._draw([])
            likely = [*self._best_matches(track), *self._neighbours[track].tolist()]
            if shown := settled.open_among(track, likely)[:CANDIDATES]:
                shown.sort(key=lambda other: -self.linker.looks[other] @ self.linker.looks[track])
                return Question(track, shown, TO_SCORE)
        return None

    def _most_telling(self, settled: "_Settled", people: np.ndarray, bar: float) -> Question | None:
        """The track whose likeliest candidates leave the most doubt."""
        others = self._neighbours[self._pool]
        is_open = settled.are_open(self._pool[:, None], others)
        if not is_open.any():
            return None
        chances = np.full(others.shape, -1.0)
        chances[is_open] = self._chances(is_open, settled.confirmed, people, bar)
        order = np.argsort(-chances, 1, kind="stable")
        shown = np.take_along_axis(chances, order[:, :CANDIDATES], 1).clip(0)
        row = np.where(is_open.any(1), (shown * (1 - shown)).sum(1), -1).argmax()
        track, likely = int(self._pool[row]), others[row, order[row]].tolist()
        return Question(track, settled.open_among(track, likely)[:CANDIDATES], TO_TEACH)

    def _chances(
        self, is_open: np.ndarray, confirmed: np.ndarray, people: np.ndarray, bar: float
    ) -> np.ndarray:
        """For each open pair of a track and a neighbour, the chance that they are one person.

        A person of one camera is at most one of those of another, so their matches compete.
        """
        tracks, places = self._pool[is_open.nonzero()[0]], is_open.nonzero()[1]
        margins = self._cosines[tracks, places] - _EVEN_ODDS * bar
        own_odds = margins / (_TEMPERATURE * self.linker.spread)
        pairs = np.hstack([np.stack([tracks, self._neighbours[tracks, places]]), confirmed.T])
        cameras, count = self.linker.cameras[pairs], self.linker.cameras.max() + 1
        ends = (people[pairs] * count + cameras) * count + cameras[::-1]
        log_odds = np.concatenate([own_odds, np.full(len(confirmed), _CONFIRMED)])
        return np.minimum(match_chances(ends, log_odds)[: len(tracks)], expit(own_odds))

    def _best_matches(self, track: int) -> list[int]:
        found = (matches.get(self.keys[track]) for matches in self.matches.values())
        return [self.linker.place[key] for key in found if key in self.linker.place]

    def _widen_pool(self) -> bool:
        more = self._order[len(self._pool) :][:_TRACKS_AT_ONCE]
        self._find_neighbours(more)
        self._pool = np.concatenate([self._pool, more])
        return bool(len(more))

    def _draw(self, also: list[int]) -> None:
        """Get ready for the next random questions."""
        done = {*self._drawn, *also}
        new = [
            *also,
            *[track for track in self._order.tolist() if track not in done][:_DRAWN_AT_ONCE],
        ]
        self._find_neighbours(np.array(new, np.int64))
        for path in stored_indexes(self.site)[:_MODELS]:
            if index := Index.read(path):
                self.matches.setdefault(path, {}).update(
                    best_matches(index, [self.keys[t] for t in new])
                )
        self._drawn += new

    def _find_neighbours(self, tracks: np.ndarray) -> None:
        """In other cameras, if the site has several. A list that falls short ends in -1."""
        looks, cameras = self.linker.looks, self.linker.cameras

        def barred(part: slice) -> np.ndarray:
            rows = tracks[part]
            mask = (cameras[rows, None] == cameras) & cameras.any()
            mask[self._together[rows].nonzero()] = mask[np.arange(len(rows)), rows] = True
            return mask

        found = candidates(looks[tracks], looks, self._neighbours.shape[1], barred)
        self._neighbours[tracks], self._cosines[tracks] = found


class _Settled:
    """The pairs of tracks that need no question: implied, seen together, or already passed over."""

    def __init__(self, linker: Linker, answers: Sequence[Answer], known: Knowledge) -> None:
        self.confirmed = linker.places(known, True)
        self.groups = components(self.confirmed, len(linker.place))
        unsure = [[linker.place[key] for key in a[:2]] for a in latest(answers) if a.same is None]
        answered = np.isin(self.groups, self.groups[self.confirmed])
        beside = linker.together[answered[linker.together].any(1)]
        pairs = np.concatenate(
            [linker.places(known, False), beside, np.array(unsure, int).reshape(-1, 2)]
        )
        self._codes = np.unique(self._code(*pairs.T))

    def are_open(self, tracks: np.ndarray, others: np.ndarray) -> np.ndarray:
        differ = (others >= 0) & (self.groups[tracks] != self.groups[others])
        return differ & ~np.isin(self._code(tracks, others), self._codes)

    def open_among(self, track: int, others: list[int]) -> list[int]:
        """In order, and one of each known person."""
        is_open = self.are_open(np.array(track), np.array(others, np.int64))
        first: dict[int, int] = {}
        for other in np.array(others, np.int64)[is_open].tolist():
            first.setdefault(int(self.groups[other]), other)
        return [*first.values()]

    def _code(self, tracks: np.ndarray, others: np.ndarray) -> np.ndarray:
        left, right = self.groups[tracks], self.groups[others]
        return np.minimum(left, right) * len(self.groups) + np.maximum(left, right)

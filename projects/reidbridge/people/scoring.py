"""Rank-1 across cameras, from the answers to questions that were drawn at random.

A model's best match for a drawn track may never have been shown, as when another model chose the
candidates. The interval takes each such match as wrong at its lower end and as right at its upper.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from reidbridge.data.answers import TO_SCORE, Answer, Knowledge, TrackKey
from reidbridge.people.index import Index
from reidbridge.people.tracks import cameras_of

_TAIL = 0.025  # on each side
_FALSE_ACCEPTS, _PAIRS_SAMPLED = 0.01, 1024


class RankOne(NamedTuple):
    """Counts of drawn tracks, by whether their best match in another camera is the same person."""

    right: int
    wrong: int
    unjudged: int

    @classmethod
    def of(cls, matches: dict[TrackKey, TrackKey], known: Knowledge) -> "RankOne":
        verdicts = [known.relation(*pair) for pair in matches.items()]
        return cls(*map(verdicts.count, (True, False, None)))

    @property
    def interval(self) -> tuple[float, float]:
        """Clopper and Pearson's, in percent."""
        right, wrong, unjudged = self
        low = betaincinv(right, wrong + unjudged + 1, _TAIL) if right else 0
        high = betaincinv(right + unjudged + 1, wrong, 1 - _TAIL) if wrong else 1
        return 100 * float(low), 100 * float(high)

    def __str__(self) -> str:
        interval = "{:.0f}% to {:.0f}%".format(*self.interval)
        if self.unjudged:
            return (
                f"{interval}, by {sum(self)} random tracks, of which {self.unjudged} are unjudged"
            )
        return f"{100 * self.right / sum(self):.0f}% ({interval}), by {sum(self)} random tracks"


def drawn_tracks(answers: Sequence[Answer]) -> list[TrackKey]:
    return [*dict.fromkeys(answer.first for answer in answers if answer.purpose == TO_SCORE)]


def best_matches(index: Index, asked: Sequence[TrackKey]) -> dict[TrackKey, TrackKey]:
    """For each that the index has, the nearest track in any other camera."""
    place, cameras = {t.key: at for at, t in enumerate(index.tracks)}, cameras_of(index.tracks)
    rows = [place[key] for key in asked if key in place]
    if not (rows and cameras.any()):
        return {}
    cosines = index.cosines(index.rows[rows].astype(np.float32))
    cosines[cameras[rows, None] == cameras] = -np.inf
    keys = [*place]
    return {keys[row]: keys[best] for row, best in zip(rows, cosines.argmax(1), strict=True)}


def threshold_across_cameras(index: Index, people: np.ndarray, answers: Sequence[Answer]) -> str:
    """The cosine of two tracks' means that 1% of strangers in different cameras pass, in words.

    Args:
        people: [T], as linked with the answers.
    """
    cameras, place = cameras_of(index.tracks), {t.key: at for at, t in enumerate(index.tracks)}
    sample = np.random.default_rng(0).permutation(len(people))[:_PAIRS_SAMPLED]
    strangers = (people[sample, None] != people[sample]) & (
        cameras[sample, None] != cameras[sample]
    )
    confirmed = [
        [place[answer.first], place[answer.second]]
        for answer in answers
        if answer.purpose == TO_SCORE and answer.same
    ]
    if not (confirmed and strangers.any()):
        return ""
    rows = index.rows[sample].astype(np.float32)
    cosine = float(np.quantile((rows @ rows.T)[strangers], 1 - _FALSE_ACCEPTS))
    passing = np.einsum("kd,kd->k", *index.rows[np.array(confirmed).T].astype(np.float32)) > cosine
    return (
        f"Across cameras, 1% of strangers pass a cosine of {cosine:.3f} between the means of two "
        f"tracks. So do {passing.sum()} of the {len(confirmed)} pairs confirmed at random."
    )

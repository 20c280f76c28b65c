"""Must-links and cannot-links for training, from answers and from a few filled-in identities."""

import itertools
import logging
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reidbridge.data.answers import ANSWERS, TO_SCORE, Answer, knowledge_of, latest, read_answers
from reidbridge.data.crops import numbered
from reidbridge.data.readers.identities import plain, without_junk
from reidbridge.data.readers.manifest import SITE_MANIFEST, Manifest

logger = logging.getLogger(__name__)

_MOST_NAMED = 0.5  # of the rows; above, the identities are a benchmark's, and must not steer


class Constraints(NamedTuple):
    people: np.ndarray  # [N], equal for crops known to be one person; -1 where nothing is known
    apart: np.ndarray  # [K, 2] of those numbers

    def subset(self, rows: np.ndarray) -> "Constraints":
        return Constraints(self.people[rows], self.apart)


def constraints_of(manifests: Sequence[Path], paths: Sequence[str]) -> Constraints | None:
    """Of the crops at those paths, or None if nothing is known of any."""
    person_of: dict[str, Hashable] = {}
    apart: list[tuple[Hashable, Hashable]] = []
    for manifest in map(Manifest, manifests):
        has_answers = (
            manifest.path.name == SITE_MANIFEST and (manifest.path.parent / ANSWERS).exists()
        )
        if not (has_answers or "identity" in manifest.header):
            continue
        tracks = {row.crop.path: row.track_key(manifest.path) for row in manifest.rows}
        given = read_answers(manifest.path.parent, {*tracks.values()}) if has_answers else []
        taught = [answer for answer in latest(given) if answer.purpose != TO_SCORE]
        known = knowledge_of([*_identities_as_answers(manifest), *taught])
        person = {track: (manifest.path, other) for track, other in known.people.items()}
        person_of |= {path: person[track] for path, track in tracks.items() if track in person}
        apart += ((person[first], person[second]) for first, second in known.pairs(same=False))
    people = [person_of.get(path) for path in paths]
    if not (count := sum(person is not None for person in people)):
        return None
    logger.info("Answers or identities are known for %s of the training images.", f"{count:,}")
    numbers = numbered([*people, *itertools.chain(*apart)])
    return Constraints(numbers[: len(paths)], numbers[len(paths) :].reshape(-1, 2))


def _identities_as_answers(manifest: Manifest) -> list[Answer]:
    """They count as older than any row of answers.csv."""
    rows = [row for row in manifest.rows if row.split in ("", "train")]
    named = [row for row in rows if row.crop.identity]
    if len(named) > _MOST_NAMED * len(rows):
        return []
    people = {
        crop.path: plain(crop.identity)
        for crop in without_junk(r.crop for r in named)
        if crop.identity
    }
    tracks = [
        (row.track_key(manifest.path), people[row.crop.path])
        for row in named
        if row.crop.path in people
    ]
    first = {name: track for track, name in reversed(tracks)}
    same = (Answer(track, first[name], True, 0) for track, name in tracks)
    return [*same, *(Answer(*pair, False, 0) for pair in itertools.combinations(first.values(), 2))]

"""One sitting of review: the question at hand, the answers on disk, and the people as corrected."""

import gc
import secrets
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from reidbridge.data.answers import (
    ANSWERS,
    COLUMNS,
    PAIR,
    TO_SCORE,
    WORDS,
    Knowledge,
    latest,
    read_answers,
)
from reidbridge.data.readers.manifest import SITE_MANIFEST
from reidbridge.deploy.embedder import Embedder
from reidbridge.errors import UserError, inert
from reidbridge.files import write_bytes
from reidbridge.people.census import take_census
from reidbridge.people.index import index_path, site_lock
from reidbridge.people.linking import keep_numbers
from reidbridge.people.review.questions import TO_TEACH, Question, Questions
from reidbridge.people.scoring import RankOne, drawn_tracks
from reidbridge.tables import Table, with_rows

_TO_CORRECT = "correct"
_MOST_COMPARED = 50  # tracks of a person, from which one that is taken out is said to differ

Verdict = tuple[int, int, bool | None]  # two tracks, and whether they are one person


class Session:
    """Tracks go by their places in `tracks`.

    Attributes:
        people: [T] the person of each track, as the answers so far leave it.
        question: None when nothing is left to ask.
        version: changes with the answers, so that a page which shows an older question is noticed.
    """

    question: Question | None

    def __init__(self, site: Path, embedder: Embedder) -> None:
        self.site, self._path, self._index = site, site / ANSWERS, index_path(site, embedder)
        if (census := take_census(site, embedder)) is None:
            raise UserError(f"{site} has no tracks to ask about.")
        self.linker, self.tracks, self.people = census.linker, census.linker.tracks, census.people
        self._bar, self._unused = census.linking.bar, census.unused
        self.answers = read_answers(site, self.linker.place)
        self._questions = Questions(site, self.linker, self.answers)
        self._update(())
        gc.freeze()  # or a collection would walk through every track between two questions

    def refresh(self) -> None:
        """Take in what somebody else has written to answers.csv."""
        if self._stamp != self._current_stamp():
            self._update(())

    def answer(self, same: Collection[int] | None) -> None:
        """Those of the question's candidates are the person, and the others not. None is unsure."""
        if self.question is None or not {*(same or ())} <= {*self.question.candidates}:
            raise UserError("That is not an answer to the question at hand.")
        track, candidates, purpose = self.question
        self._record([(track, c, None if same is None else c in same) for c in candidates], purpose)

    def take_out(self, tracks: Collection[int]) -> None:
        """They are not the person whose other tracks they were linked with."""
        verdicts: list[Verdict] = []
        said_same = self.linker.places(self.known, True)
        for track in tracks:
            rest = np.setdiff1d(np.flatnonzero(self.people == self.people[track]), [*tracks])
            nearest = rest[np.argsort(-self.linker.looks[rest] @ self.linker.looks[track])]
            partners = np.intersect1d(said_same[(said_same == track).any(1)], rest)
            others = np.union1d(nearest[:_MOST_COMPARED], partners).tolist()
            verdicts += ((track, other, False) for other in others)
        if not verdicts:
            raise UserError("Mark the tracks that are someone else, and leave at least one.")
        self._record(verdicts, _TO_CORRECT)

    def join(self, person: int, other: int) -> None:
        """All the tracks of both are one person."""
        first, *rest = rows = np.concatenate(
            [self.tracks_of(person), self.tracks_of(other)]
        ).tolist()
        if person == other:
            raise UserError("Give the number of another person.")
        said_apart = self.linker.places(self.known, False)
        withdrawn = said_apart[np.isin(said_apart, rows).all(1)].tolist()
        pairs = [*withdrawn, *([first, track] for track in rest)]
        self._record([(left, right, True) for left, right in pairs], _TO_CORRECT)

    def undo(self) -> None:
        """Remove the rows of the last answer that was given on the page, and ask it again."""
        with site_lock(self.site, "answers"):
            self.refresh()
            last = next((a.question for a in reversed(self.answers) if a.question), None)
            if not (rows := [answer for answer in self.answers if answer.question == last]):
                raise UserError("There is nothing to undo.")
            write_bytes(self._path, Table(self._path, COLUMNS).without({row.line for row in rows}))
            track, others = (
                self.linker.place[rows[0].first],
                [self.linker.place[r.second] for r in rows],
            )
            self._update([self.linker.place[key] for row in rows for key in row[:2]])
        if rows[0].purpose in (TO_TEACH, TO_SCORE):
            self.question = Question(track, others, rows[0].purpose)

    def tracks_of(self, person: int) -> np.ndarray:
        if not len(rows := np.flatnonzero(self.people == person)):
            raise UserError(f"There is no person {person}.")
        return rows

    def lookalikes(self, person: int, count: int) -> list[int]:
        """The likest track of each of the likest other people."""
        rows = self.tracks_of(person)
        cosines = self.linker.looks @ self.linker.looks[rows].mean(0)
        best: dict[int, int] = {}
        for track in np.argsort(-cosines)[: len(rows) + 50 * count].tolist():
            best.setdefault(int(self.people[track]), track)
        return [track for other, track in best.items() if other != person][:count]

    def gains(self) -> str:
        """What the answers have bought, in words."""
        given = [answer for answer in latest(self.answers) if answer.same is not None]
        found, broken = (
            sum(a.same == same != a.linked for a in given if a.question) for same in (True, False)
        )
        said = (
            f"Answers: {len({answer.question or answer.line for answer in self.answers}):,}. "
            f"Missed links found: {found:,}. Wrong links broken: {broken:,}. "
            f"People: {len(np.unique(self.people)):,}."
        )
        own = self._questions.matches.get(self._index, {})
        if matches := {key: own[key] for key in drawn_tracks(self.answers) if key in own}:
            said += f" Rank-1 across cameras: {RankOne.of(matches, self.known)}."
        return said

    def _record(self, verdicts: list[Verdict], purpose: str) -> None:
        about = {"question": f"q{secrets.token_hex(6)}", "purpose": purpose}
        rows = [
            dict(
                zip(
                    PAIR, map(inert, (*self.tracks[left][:3], *self.tracks[right][:3])), strict=True
                )
            )
            | {
                "answer": WORDS[same],
                "linked": "yes" if self.people[left] == self.people[right] else "no",
            }
            | about
            for left, right, same in verdicts
        ]
        tracks = {track for verdict in verdicts for track in verdict[:2]}
        with site_lock(self.site, "answers"):
            if not all((self.site / self.tracks[track].crops[0]).exists() for track in tracks):
                raise UserError(
                    f"Tracks have left {self.site / SITE_MANIFEST}. Start review again."
                )
            write_bytes(self._path, with_rows(self._path, rows, COLUMNS))
            self._update(tracks)

    def _current_stamp(self) -> tuple[int, int] | None:
        status = self._path.stat() if self._path.exists() else None
        return status and (status.st_size, status.st_mtime_ns)

    def _update(self, tracks: Iterable[int]) -> None:
        """Read the answers, link the people of those tracks again, and choose the next question."""
        stamp, self.answers = self._current_stamp(), read_answers(self.site, self.linker.place)
        self._stamp, self.known, self.version = stamp, Knowledge(self.answers), secrets.token_hex(8)
        if len(rows := np.flatnonzero(np.isin(self.people, self.people[[*tracks]]))):
            labels = self.linker.regroup(rows, self.known, self._bar)
            self.people[rows] = keep_numbers(labels, self.people[rows], self._unused)
            self._unused = max(self._unused, int(self.people.max()) + 1)
        self.question = self._questions.next(self.answers, self.known, self.people, self._bar)

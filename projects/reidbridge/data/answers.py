"""A site's answers.csv: which pairs of tracks are one person, and what follows from that."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from reidbridge.data.readers.identities import plain
from reidbridge.errors import UserError, some
from reidbridge.tables import Table

logger = logging.getLogger(__name__)

ANSWERS = "answers.csv"
PAIR = ("camera_a", "clip_a", "track_a", "camera_b", "clip_b", "track_b")
COLUMNS = (*PAIR, "answer", "question", "purpose", "linked")
TO_SCORE = "score"  # the purpose of a question that was drawn at random
WORDS = {True: "same", False: "different", None: "unsure"}
_VERDICTS = {word: same for same, word in WORDS.items()} | {"yes": True, "no": False, "": None}

TrackKey = tuple[str, str, str]  # camera, clip and track, in any spelling's common form


def track_key(camera: str | None, clip: str | None, track: str) -> TrackKey:
    return _name(camera or ""), _name(clip or ""), _name(track)


@lru_cache(2**16)
def _name(cell: str) -> str:
    """A table's apostrophe before a name is not part of it."""
    return plain(cell.removeprefix("'"))


class Answer(NamedTuple):
    first: TrackKey
    second: TrackKey
    same: bool | None  # None is unsure
    line: int
    question: str = ""  # shared by the rows of one answer on the page
    purpose: str = ""
    linked: bool = False  # whether they were one person when it was asked


def read_answers(site: Path, tracks: Collection[TrackKey]) -> list[Answer]:
    """Every row about two of those tracks. A clip may be left out where only one fits."""
    path = site / ANSWERS
    if not (path.is_file() and path.stat().st_size):
        return []
    table, found, unknown = Table(path, COLUMNS), [], []
    if missing := [c for c in (*PAIR, "answer") if c not in table.header and "clip" not in c]:
        raise UserError(f"{path} has no column {some(missing)}. It needs {','.join(COLUMNS[:7])}.")
    by_number: dict[tuple[str, str], list[TrackKey]] = defaultdict(list)
    for line, row in table.named():
        if (word := _name(row["answer"])) not in _VERDICTS:
            raise UserError(
                f"{path}, line {line}: the answer is {row['answer']!r}.\n"
                "Write same, different or unsure."
            )
        cells, pair = [row.get(column, "") for column in PAIR], []
        for camera, clip, track in (track_key(*cells[:3]), track_key(*cells[3:])):
            if clip or (camera, clip, track) in tracks:
                pair.append((camera, clip, track))
                continue
            for known in () if by_number else tracks:
                by_number[known[0], known[2]].append(known)
            if len(fitting := by_number[camera, track]) > 1:
                raise UserError(
                    f"{path}, line {line}: several clips of {camera} have a track {track}.\n"
                    "Give the clip, as people.csv does."
                )
            pair += fitting
        if len(pair) < 2 or not all(key in tracks for key in pair):
            unknown.append(line)
        elif pair[0] != pair[1]:
            about = (
                row.get("question", ""),
                _name(row.get("purpose", "")),
                row.get("linked") == "yes",
            )
            found.append(Answer(pair[0], pair[1], _VERDICTS[word], line, *about))
    if unknown:
        logger.warning("%s names tracks that the site lacks, on lines %s.", path, some(unknown))
    return found


def latest(answers: Iterable[Answer]) -> list[Answer]:
    """Each pair's last row, the newest first."""
    last = {frozenset(answer[:2]): answer for answer in answers}
    return sorted(last.values(), key=lambda answer: -answer.line)


class Knowledge:
    """What answers imply. Of those that contradict each other, the oldest is overruled.

    Attributes:
        people: for each answered track, one that stands for all that are the same person.
        overruled: those answers.
    """

    def __init__(self, answers: Iterable[Answer]) -> None:
        self.people: dict[TrackKey, TrackKey] = {}
        self.overruled: list[Answer] = []
        self._members: dict[TrackKey, list[TrackKey]] = {}
        self._strangers: dict[TrackKey, set[TrackKey]] = defaultdict(set)
        self._accepted: list[Answer] = []
        for answer in latest(answers):
            if answer.same is None:
                continue
            if self.relation(answer.first, answer.second) in (None, answer.same):
                self._accept(answer)
            else:
                self.overruled.append(answer)

    def relation(self, first: TrackKey, second: TrackKey) -> bool | None:
        """Whether they are one person, or None if the answers do not say."""
        first, second = self.people.get(first, first), self.people.get(second, second)
        return first == second or (False if second in self._strangers.get(first, ()) else None)

    def pairs(self, same: bool) -> Iterator[tuple[TrackKey, TrackKey]]:
        """Pairs from which all that is known of that kind follows."""
        return ((a.first, a.second) for a in self._accepted if a.same == same)

    def contradictions(self) -> Iterator[str]:
        for answer in self.overruled:
            two = {self.people[answer.first], self.people[answer.second]}
            against = [a.line for a in self._accepted if {*map(self.people.get, a[:2])} <= two]
            lines = some(sorted(line for line in against if line > answer.line), 10)
            yield f"{ANSWERS}, line {answer.line} contradicts the later lines {lines}, which count."

    def _accept(self, answer: Answer) -> None:
        self._accepted.append(answer)
        for track in answer[:2]:
            self._members.setdefault(self.people.setdefault(track, track), [track])
        ends = self.people[answer.first], self.people[answer.second]
        gone, kept = sorted(ends, key=lambda person: len(self._members[person]))
        if not answer.same:
            self._strangers[kept].add(gone)
            self._strangers[gone].add(kept)
        elif gone != kept:
            self.people |= dict.fromkeys(self._members[gone], kept)
            self._members[kept] += self._members.pop(gone)
            for stranger in self._strangers.pop(gone, ()):
                self._strangers[stranger] = self._strangers[stranger] - {gone} | {kept}
                self._strangers[kept].add(stranger)


def knowledge_of(answers: Iterable[Answer]) -> Knowledge:
    """With a warning for each contradiction."""
    knowledge = Knowledge(answers)
    for sentence in knowledge.contradictions():
        logger.warning("%s", sentence)
    return knowledge

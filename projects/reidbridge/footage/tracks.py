"""A tracker's output as the people in each frame, checked against the recording."""

import itertools
import logging
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator
from operator import attrgetter

from reidbridge.errors import UserError, some
from reidbridge.footage.boxes import UNKNOWN, Box
from reidbridge.footage.recordings import Recording, progress
from reidbridge.footage.track_files import Labels, Table, class_names

logger = logging.getLogger(__name__)

MAX_BOXES_A_FRAME = 2_000
_MOST_ODD = 0.2  # the share of boxes that may be outside or shapeless
# Conditions on a box, in a frame of ?1 by ?2 pixels.
_OUTSIDE = '"left" + "right" NOT BETWEEN 0 AND 2 * ?1 OR top + bottom NOT BETWEEN 0 AND 2 * ?2'
_FAR_OUTSIDE = 'max(-"right", "left" - ?1, -bottom, top - ?2) > abs(bottom - top)'
_SHAPELESS = '"right" > ?1 + 1 OR bottom > ?2 + 1 OR "right" - "left" > bottom - top'
_PERSON = re.compile(r"persons?|people|pedestrians?|humans?", re.IGNORECASE)
SAME_RECORDING = "Give the very recording that was tracked: at that size, and every frame of it."


class Tracks:
    """Holds the boxes on the disk, since files list them in any order and may be of any length."""

    def __init__(
        self, source: Table | Labels, recording: Recording, database: sqlite3.Connection
    ) -> None:
        self.source, self.recording, self.database = source, recording, database
        self.left_out: Counter[str] = Counter()
        database.execute(f"CREATE TABLE boxes ({', '.join(map(repr, Box._fields))})")
        database.executemany(
            f"INSERT INTO boxes VALUES ({', '.join('?' * len(Box._fields))})",
            progress(source.boxes(), "Reading tracks", unit=" boxes"),
        )
        self.count, first, self.last_frame = database.execute(
            "SELECT count(*), min(frame), max(frame) FROM boxes"
        ).fetchone()
        if not self.count:
            raise UserError(f"{source.path} holds no boxes. Give the tracker's output as --tracks.")
        if first == 0:
            logger.info("The tracks have a frame 0, so that is taken as the first frame.")
            database.execute("UPDATE boxes SET frame = frame + 1")
            self.last_frame += 1
        # gt.txt has flags where a tracker has confidences, and counts its classes from 1. Where it
        # has a visibility, BoxMOT has a detection's number.
        is_gt = isinstance(source, Table) and not self._first(
            "confidence NOT IN (0, 1) OR category = 0"
        )
        self.has_visibility = is_gt and bool(self._first("visibility > 0 AND visibility < 1"))
        self.people = self._classes_of_people(first_class=int(is_gt))
        if isinstance(source, Table):
            self._check_corners()
        self._check_size()

    def first_after(self, frame: int) -> Box | None:
        return self._first("frame > ?", frame)

    def by_frame(self) -> Iterator[list[Box]]:
        """Each frame's tracked people, once each. What is not one is counted in `left_out`."""
        rows = self.database.execute("SELECT * FROM boxes ORDER BY frame, rowid")
        twins = 0
        for _, boxes in itertools.groupby(map(Box._make, rows), attrgetter("frame")):
            people: dict[int, Box] = {}
            for box in boxes:
                if reason := self._reason_against(box, people.get(box.track)):
                    self.left_out[reason] += 1
                elif len(people) == MAX_BOXES_A_FRAME:
                    raise UserError(
                        f"{box.place}: more than the limit of {MAX_BOXES_A_FRAME:,} people in one "
                        "frame.\nCheck that the first column is the frame."
                    )
                else:
                    people[box.track] = box
            twins += len(people) - len({(b.left, b.top, b.right) for b in people.values()})
            if twins > 0.4 * (self.count - self.left_out.total()):
                raise self._two_runs(box, "most boxes are listed under two tracks")
            if people:
                yield [people[track] for track in sorted(people)]

    def _reason_against(self, box: Box, namesake: Box | None) -> str | None:
        if box.category not in self.people:
            return "not people"
        if box.track < 0:
            return "without a track"
        if box.confidence == 0:
            return "marked as ignored"
        if namesake and box.shift_from(namesake) > abs(box.width) / 2:
            raise self._two_runs(
                box, f"track {box.track} is elsewhere in this frame on line {namesake.line}"
            )
        return "listed twice" if namesake else None

    def _two_runs(self, box: Box, sign: str) -> UserError:
        return UserError(
            f"{box.place}: {sign}.\n"
            "Trackers append, so these may be two runs. Keep one, or track into a new folder."
        )

    def _classes_of_people(self, first_class: int) -> set[int]:
        """Unless a list says otherwise, the first: COCO's person, or MOTChallenge's pedestrian."""
        found = [row[0] for row in self.database.execute("SELECT DISTINCT category FROM boxes")]
        names = dict(enumerate(class_names(self.source) or ["person"], start=first_class))
        people = {UNKNOWN, *(number for number, name in names.items() if _PERSON.fullmatch(name))}
        if people.isdisjoint(found):
            raise UserError(
                f"{self.source.path} has no people, only the classes "
                f"{some([names.get(number, number) for number in sorted(found)])}.\n"
                "If one of them is people, call it person in a labels.txt beside the tracks, which "
                f"names a class on each line, from class {first_class} on."
            )
        return people

    def _check_corners(self) -> None:
        """A second corner, read as a size, always exceeds the first, and makes shapeless boxes."""
        if self._first('"right" <= 2 * "left" OR bottom <= 2 * top'):
            return
        size = self.recording.width, self.recording.height
        box = self._first(_SHAPELESS, *size)
        if box and self._count(_SHAPELESS, *size) > _MOST_ODD * self.count:
            raise UserError(
                f"{box.place}: the boxes seem to be two corners.\n"
                "Write them as left, top, width and height."
            )

    def _check_size(self) -> None:
        """A person may be half out of the picture, but few are, and none is far out."""
        size = self.recording.width, self.recording.height
        count = self._count(_OUTSIDE, *size)
        misfit = _OUTSIDE if count > _MOST_ODD * self.count else _FAR_OUTSIDE
        if count and (box := self._first(misfit, *size)):
            raise UserError(
                f"{box.place}: a box of {box.width:g}×{box.height:g} at {box.left:g},{box.top:g} "
                f"lies outside the upright {size[0]}×{size[1]} frames of {self.recording.path}, as "
                f"{count:,} of {self.count:,} do.\n{SAME_RECORDING}"
            )

    def _count(self, condition: str, *values: int) -> int:
        query = f"SELECT count(*) FROM boxes WHERE {condition}"
        return self.database.execute(query, values).fetchone()[0]

    def _first(self, condition: str, *values: int) -> Box | None:
        query = f"SELECT * FROM boxes WHERE {condition} ORDER BY frame, rowid LIMIT 1"
        row = self.database.execute(query, values).fetchone()
        return Box._make(row) if row else None

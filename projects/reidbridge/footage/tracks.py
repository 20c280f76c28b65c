"""A tracker's output as the people in each frame, checked against the recording."""

import itertools
import logging
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator
from operator import attrgetter

from reidbridge.data.readers.identities import plain
from reidbridge.errors import UserError, some
from reidbridge.footage.boxes import UNKNOWN, Box, Reading
from reidbridge.footage.recordings import FrameFolder, Recording, progress
from reidbridge.footage.track_files import BoxTable, TrackFiles

logger = logging.getLogger(__name__)

MAX_BOXES_A_FRAME = 2_000
_MOST_ODD = 0.2  # the share of boxes that may be outside or shapeless
# Conditions on a box, in a frame of ?1 by ?2 pixels.
_OUTSIDE = '"left" + "right" NOT BETWEEN 0 AND 2 * ?1 OR top + bottom NOT BETWEEN 0 AND 2 * ?2'
_OVER_THE_EDGE = '"right" > ?1 + 1 OR bottom > ?2 + 1'
_WIDE = '"right" - "left" > bottom - top'
_EDGES = ('"left"', "top", '"right"', "bottom")
_PERSON = re.compile(r"persons?|people|pedestrians?|humans?", re.IGNORECASE)
SAME_RECORDING = (
    "Give the very recording that was tracked, whole and at that size. If the tracker skipped "
    "frames or numbered them otherwise, say so with --stride N or --offset N."
)


class TrackedBoxes:
    """Holds the boxes on the disk, since files list them in any order and may be of any length."""

    def __init__(
        self,
        source: TrackFiles,
        recording: Recording,
        reading: Reading,
        database: sqlite3.Connection,
    ) -> None:
        self.source, self.recording, self.database = source, recording, database
        self.reading, self.may_be_centres = reading, source.may_be_centres
        self.left_out: Counter[str] = Counter()
        database.execute(f"CREATE TABLE boxes ({', '.join(map(repr, Box._fields))})")
        database.executemany(
            f"INSERT INTO boxes VALUES ({', '.join('?' * len(Box._fields))})",
            progress(source.boxes(), "Reading tracks", unit=" boxes"),
        )
        if self._first("1"):
            self._keep_one_camera()
            self._number_frames()
        database.execute("CREATE INDEX boxes_by_frame ON boxes (frame)")
        query = "SELECT count(*), max(frame) FROM boxes"
        self.count, self.last_frame = database.execute(query).fetchone()
        if not self.count:
            raise UserError(f"{source.path} holds no boxes. Give the tracker's output as --tracks.")
        # gt.txt has flags where a tracker has confidences, and counts its classes from 1. Where it
        # has a visibility, BoxMOT has a detection's number.
        is_gt = isinstance(source, BoxTable) and not self._first(
            "confidence NOT IN (0, 1) OR category = 0"
        )
        self.has_visibility = is_gt and bool(self._first("visibility > 0 AND visibility <= 1"))
        self.people = self._classes_of_people(first_class=int(is_gt))
        if source.may_be_centres:
            self._check_corners()
        self._check_size()

    def first_after(self, frame: int) -> Box | None:
        return self._first("frame > ?", frame)

    def busy_windows(self, length: int) -> list[int]:
        """The first frame of each stretch of that length in which a track moves by its width."""
        moves = " OR ".join(f'max({e}) - min({e}) > avg("right" - "left")' for e in _EDGES)
        query = (
            "SELECT DISTINCT frame / ?1 * ?1 FROM boxes WHERE track != '' "
            f"GROUP BY frame / ?1, track HAVING {moves}"
        )
        return sorted(row[0] for row in self.database.execute(query, [length]))

    def between(self, first: int, last: int) -> Iterator[Box]:
        """The tracked people of those frames, in order."""
        query = "SELECT * FROM boxes WHERE frame BETWEEN ? AND ? ORDER BY frame, rowid"
        boxes = map(Box._make, self.database.execute(query, (first, last)))
        return (box for box in boxes if not self._reason_against(box, None) and box.width > 0)

    def by_frame(self) -> Iterator[list[Box]]:
        """Each frame's tracked people, once each. What is not one is counted in `left_out`."""
        rows = self.database.execute("SELECT * FROM boxes ORDER BY frame, rowid")
        twins = 0
        for _, boxes in itertools.groupby(map(Box._make, rows), attrgetter("frame")):
            people: dict[str, Box] = {}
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
                yield [
                    people[track] for track in sorted(people, key=lambda name: (len(name), name))
                ]

    def _keep_one_camera(self) -> None:
        cameras = [row[0] for row in self.database.execute("SELECT DISTINCT camera FROM boxes")]
        if len(cameras) < 2:
            return
        given = self.reading.camera or ""
        own = [name for name in cameras if plain(name) == plain(given)]
        own = own or [name for name in cameras if _number_in(name) == _number_in(given) != []]
        if len(own) != 1:
            raise UserError(
                f"{self.source.path} holds the cameras {some(sorted(cameras))}.\n"
                "Say which one this recording is of, with --camera."
            )
        self.database.execute("DELETE FROM boxes WHERE camera != ?", own)

    def _number_frames(self) -> None:
        """As the recording does, from 1. The pictures may call for a further shift."""
        first, last = self.database.execute("SELECT min(frame), max(frame) FROM boxes").fetchone()
        offset, stride, recording = self.reading.offset, self.reading.stride, self.recording
        if isinstance(recording, FrameFolder) and self.source.counts_frames:
            start = recording.first_number()
            if offset is None and 1 < start <= first and last > len(recording.files):
                logger.info(
                    "The tracks number the frames as their files are named, from %d.", start
                )
                offset = 1 - start
        if offset is None and first == 0:
            logger.info("The tracks have a frame 0, so that is taken as the first frame.")
            offset = 1
        self.offset = offset or 0
        if self.offset or stride > 1:
            self.database.execute("UPDATE boxes SET frame = frame * ? + ?", (stride, self.offset))
            self.database.execute("DELETE FROM boxes WHERE frame < 1")

    def _reason_against(self, box: Box, namesake: Box | None) -> str | None:
        if box.category not in self.people:
            return "of another class"
        if not box.track:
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

    def _classes_of_people(self, first_class: int) -> set[int | str]:
        """Unless a list says otherwise, the first: COCO's person, or MOTChallenge's pedestrian."""
        found = [row[0] for row in self.database.execute("SELECT DISTINCT category FROM boxes")]
        listed = self.source.class_names(first_class)
        names = {own: str(listed.get(own, own)).lower() for own in found}
        if wanted := plain(self.reading.category or "").lower():
            people = {own for own, name in names.items() if wanted in (name, str(own))}
        else:
            people = {own for own, name in names.items() if _PERSON.fullmatch(name)}
        if not (people := people | ({UNKNOWN} & names.keys())):
            raise UserError(
                f"{self.source.path} has no {wanted or 'people'}, only the classes "
                f"{some(sorted(names.values()))}.\nName the one to crop with --class."
            )
        return people

    def _check_corners(self) -> None:
        """A second corner, read as a size, always exceeds the first, and makes shapeless boxes."""
        if self._first('"right" <= 2 * "left" OR bottom <= 2 * top'):
            return
        size = self.recording.width, self.recording.height
        shapeless = _OVER_THE_EDGE if self.reading.category else f"{_OVER_THE_EDGE} OR {_WIDE}"
        box = self._first(shapeless, *size)
        if box and self._count(shapeless, *size) > _MOST_ODD * self.count:
            raise UserError(
                f"{box.place}: the boxes seem to be two corners.\nIf they are, add --boxes corners."
            )

    def _check_size(self) -> None:
        """A person may be half out of the picture, or a prediction far out, but few are."""
        size = self.recording.width, self.recording.height
        count = self._count(_OUTSIDE, *size)
        if count > _MOST_ODD * self.count and (box := self._first(_OUTSIDE, *size)):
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


def _number_in(name: str) -> list[int]:
    """So that cam7 and c007 are the camera 7."""
    return [*map(int, re.findall(r"\d+", name)[-1:])]

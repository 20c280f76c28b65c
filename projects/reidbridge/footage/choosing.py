"""Which boxes become crops. Only the boxes decide, so no frame need be decoded to know."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from reidbridge.deploy.feeds import ULTRALYTICS
from reidbridge.errors import UserError
from reidbridge.footage.boxes import Box
from reidbridge.footage.recordings import progress
from reidbridge.footage.track_files import Labels
from reidbridge.footage.tracks import TrackedBoxes

MIN_SIDES = 12, 32  # pixels, of the shorter and the longer
CROPS_OF_A_TRACK = 8  # at least, as far as it has so many sound boxes
MOST_COVERED = 0.3  # of a box, by any one other
LEAST_VISIBLE = 0.5  # where gt.txt says
STEP = 2  # the widths that a person moves between crops, about a stride
STILL_BOXES = 10  # a shorter track had no time to move
MAX_GAP = 30  # frames, after which trackers forget a person
_KEPT, _TINY, _HIDDEN = "kept", "tiny", "hidden"
_REPEATED, _STILL = "near-identical", "never moving"


class NoCrops(UserError):
    """The tracks are sound, but hold no box to cut."""


class Cut(NamedTuple):
    """One crop to be made."""

    frame: int
    track: str
    left: int
    top: int
    right: int
    bottom: int
    flaw: str  # why training leaves it out; empty for a crop that it takes


class Span(NamedTuple):
    name: str  # the tracker's number, and that of the piece if it was cut
    first_frame: int
    last_frame: int


@dataclass
class _Track:
    """One person, for as long as the tracker's number can be trusted to mean them."""

    name: str
    first: Box
    last: Box
    speed: float  # pixels a frame
    moved: bool = False
    cropped: Box | None = None
    verdicts: Counter[str] = field(default_factory=Counter)
    spares: list[tuple[Box, str]] = field(default_factory=list)  # with their flaws
    spares_seen: int = 0
    spare_step: int = 1

    def follow(self, box: Box) -> bool:
        """Take the next box, unless it is further away than this person could have gone."""
        last, gap = self.last, box.frame - self.last.frame
        across = box.left + box.right - last.left - last.right
        distance = math.hypot(across, box.top + box.bottom - last.top - last.bottom) / 2
        beyond = distance - 2 * self.speed * gap
        if beyond > 0 and beyond > max(box.size, last.size):
            return False
        self.last, self.speed = box, (self.speed + distance / gap) / 2
        self.moved = self.moved or box.shift_from(self.first) > box.width / 2
        return True

    def offer_spare(self, box: Box, flaw: str) -> None:
        """Keep an even sample of a few boxes: of the sound ones, once there is one."""
        has_sound = self.cropped or (self.spares and self.spares[0][1] == _REPEATED)
        if flaw != _REPEATED and has_sound:
            return
        if flaw == _REPEATED and self.spares and self.spares[0][1] != _REPEATED:
            self.spares, self.spares_seen, self.spare_step = [], 0, 1
        if not self.spares_seen % self.spare_step:
            self.spares.append((box, flaw))
        self.spares_seen += 1
        if len(self.spares) == 2 * CROPS_OF_A_TRACK:
            self.spares, self.spare_step = self.spares[::2], 2 * self.spare_step

    def chosen_spares(self) -> list[tuple[Box, str]]:
        """Those that fill up its crops."""
        spares = [spare for spare in self.spares if spare[1] == _REPEATED or not self.cropped]
        count = min(len(spares), CROPS_OF_A_TRACK - self.verdicts[_KEPT])
        return [spares[(2 * at + 1) * len(spares) // (2 * count)] for at in range(count)]

    def steps_since_crop(self) -> float:
        if self.cropped is None:
            return math.inf
        return self.last.shift_from(self.cropped) / (STEP * self.last.width)


class Choice:
    """The cuts of one recording, in the order of its frames.

    Every track with a box of a usable size has some. Those without a flaw are for training.
    """

    def __init__(self, tracks: TrackedBoxes) -> None:
        self.tracks, self.database = tracks, tracks.database
        self.width, self.height = tracks.recording.width, tracks.recording.height
        self.verdicts: Counter[str] = Counter()
        self.reused = 0
        self.span = lru_cache(4096)(self._span)
        self._live: dict[str, _Track] = {}
        self.database.execute(f"CREATE TABLE cuts ({', '.join(map(repr, Cut._fields))})")
        self.database.execute("CREATE INDEX cuts_by_track ON cuts (track)")
        self.database.execute("CREATE TABLE numbers (number PRIMARY KEY, pieces)")
        self.database.execute("CREATE TABLE spans (track PRIMARY KEY, number, piece, first, last)")
        for boxes in progress(tracks.by_frame(), "Choosing", unit=" frames"):
            self._judge(boxes)
        for number in list(self._live):
            self._end(number)
        del self.verdicts[_KEPT]
        self.verdicts += tracks.left_out
        (self.count,) = self.database.execute("SELECT count(*) FROM cuts").fetchone()
        if not self.count:
            raise NoCrops(
                f"No box of {tracks.source.path} makes a crop: {self._left_out()}.\n"
                "A crop needs a tracked box of {}×{} pixels or more.".format(*MIN_SIDES)
            )

    def __iter__(self) -> Iterator[Cut]:
        query = "SELECT * FROM cuts ORDER BY frame, length(track), track"
        return map(Cut._make, self.database.execute(query))

    def __str__(self) -> str:
        left_out = self._left_out() or "none"
        lines = [f"Of {self.tracks.count:,} boxes, training leaves out: {left_out}."]
        if self.reused:
            lines.append(f"Numbers that began a new track after a gap or a leap: {self.reused:,}.")
        return "\n".join(lines)

    def _span(self, track: str) -> Span:
        query = "SELECT * FROM spans JOIN numbers USING (number) WHERE track = ?"
        _, number, piece, first, last, pieces = self.database.execute(query, [track]).fetchone()
        return Span(f"{number}_{piece}" if pieces > 1 else number, first, last)

    def ends(self) -> set[int]:
        """The frames in which a track begins or ends."""
        return {n for row in self.database.execute("SELECT first, last FROM spans") for n in row}

    def fingerprint(self) -> str:
        """Of the cuts for training. Stored folders are named by it."""
        digest = hashlib.sha256()
        for cut in self.database.execute("SELECT * FROM cuts WHERE flaw = '' ORDER BY rowid"):
            digest.update(repr(cut[:-1]).encode())
        return digest.hexdigest()

    def _left_out(self) -> str:
        return ", ".join(f"{count:,} {reason}" for reason, count in self.verdicts.most_common())

    def _judge(self, boxes: list[Box]) -> None:
        forgotten = boxes[0].frame - MAX_GAP - 1
        for number in [n for n, track in self._live.items() if track.last.frame < forgotten]:
            self._end(number)
        sound, covered = [], _covered(boxes)
        for box in boxes:
            track = self._track_of(box)
            if flaw := self._flaw(box, covered.get(box.track, 0)):
                self._pass_over(track, flaw)
            else:
                sound.append((track, track.steps_since_crop()))
        # Half a step will do beside another's crop: shared frames show who was seen together.
        anyone_due = any(steps >= 1 for _, steps in sound)
        for track, steps in sound:
            if anyone_due and steps >= 0.5:
                track.cropped = track.last
                track.verdicts[_KEPT] += 1
                self._cut(track, track.last, "")
            else:
                self._pass_over(track, _REPEATED)

    def _pass_over(self, track: _Track, flaw: str) -> None:
        track.verdicts[flaw] += 1
        if flaw not in (_TINY, _HIDDEN):  # such a box does not show its person
            track.offer_spare(track.last, flaw)

    def _track_of(self, box: Box) -> _Track:
        if box.track in self._live:
            if self._live[box.track].follow(box):
                return self._live[box.track]
            self._end(box.track)
        is_new = self.database.execute("INSERT OR IGNORE INTO numbers VALUES (?, 0)", [box.track])
        name = box.track if is_new.rowcount else f"{box.track}_{box.frame}"
        self.reused += not is_new.rowcount
        self._live[box.track] = _Track(name, box, box, speed=box.size / 2)
        return self._live[box.track]

    def _flaw(self, box: Box, covered: float) -> str | None:
        left, top, right, bottom = box[2:6]
        across, down = right - left, bottom - top
        margin = min(left, top, self.width - right, self.height - bottom)
        if margin < 0:
            across = min(right, self.width) - max(left, 0)
            down = min(bottom, self.height) - max(top, 0)
        shorter, longer = (across, down) if across < down else (down, across)
        if shorter < MIN_SIDES[0] or longer < MIN_SIDES[1]:
            return _TINY
        if self.tracks.has_visibility and 0 <= box.visibility < LEAST_VISIBLE:
            return _HIDDEN
        if margin < 1.5:
            return "clipped"  # trackers stop a box at the edge, counting from 0 or from 1
        return "overlapped" if covered > MOST_COVERED * across * down else None

    def _cut(self, track: _Track, box: Box, flaw: str) -> None:
        across = down = 0.0
        if isinstance(self.tracks.source, Labels):
            gain, pad = ULTRALYTICS.box
            across, down = (((gain - 1) * side + pad) / 2 for side in (box.width, box.height))
        left, right = max(box.left - across, 0), min(box.right + across, self.width)
        top, bottom = max(box.top - down, 0), min(box.bottom + down, self.height)
        edges = round(left), round(top), round(right), round(bottom)
        cut = Cut(box.frame, track.name, *edges, flaw)
        self.database.execute("INSERT INTO cuts VALUES (?, ?, ?, ?, ?, ?, ?)", cut)

    def _end(self, number: str) -> None:
        track = self._live.pop(number)
        spares = track.chosen_spares()
        for box, flaw in spares:
            self._cut(track, box, flaw)
        if not track.moved and track.verdicts.total() >= STILL_BOXES:
            self.database.execute("UPDATE cuts SET flaw = ? WHERE track = ?", (_STILL, track.name))
            track.verdicts[_STILL] = track.verdicts.pop(_KEPT, 0) + track.verdicts.pop(_REPEATED, 0)
        self.verdicts += track.verdicts
        if spares or track.cropped:
            self.database.execute(
                "UPDATE numbers SET pieces = pieces + 1 WHERE number = ?", [number]
            )
            self.database.execute(
                "INSERT INTO spans SELECT ?, number, pieces, ?, ? FROM numbers WHERE number = ?",
                (track.name, track.first.frame, track.last.frame, number),
            )


def _covered(boxes: list[Box]) -> dict[str, float]:
    """By track, the most pixels of its box that one other box covers."""
    covered: dict[str, float] = {}
    reaching: list[Box] = []  # the boxes that begin further left and reach this one
    for box in sorted(boxes, key=attrgetter("left")):
        reaching = [other for other in reaching if other.right > box.left]
        for other in reaching:
            across = min(box.right, other.right) - box.left
            down = min(box.bottom, other.bottom) - max(box.top, other.top)
            for track in (box.track, other.track):
                covered[track] = max(covered.get(track, 0), across * max(down, 0))
        reaching.append(box)
    return covered

"""Which boxes become crops. Only the boxes decide, so no frame need be decoded to know."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from reidbridge.errors import UserError
from reidbridge.footage.boxes import Box
from reidbridge.footage.recordings import progress
from reidbridge.footage.track_files import Labels
from reidbridge.footage.tracks import Tracks

MIN_WIDTH, MIN_HEIGHT = 12, 32  # pixels
MOST_COVERED = 0.3  # of a box, by any one other
LEAST_VISIBLE = 0.5  # where gt.txt says
STEP = 2  # the widths that a person moves between crops, about a stride
STILL_BOXES = 10  # a shorter track had no time to move
MAX_GAP = 30  # frames, after which trackers forget a person
_ULTRALYTICS_GAIN, _ULTRALYTICS_PAD = 1.02, 10  # how it widens a box for its re-ID model
_KEPT = "kept"


class Cut(NamedTuple):
    """One crop to be made, and the line that asked for it."""

    frame: int
    track: str
    left: int
    top: int
    right: int
    bottom: int
    place: str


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

    def follow(self, box: Box) -> bool:
        """Take the next box, unless it is further away than this person could have gone."""
        last, gap = self.last, box.frame - self.last.frame
        across = box.left + box.right - last.left - last.right
        distance = math.hypot(across, box.top + box.bottom - last.top - last.bottom) / 2
        if distance > max(box.height, last.height) + 2 * self.speed * gap:
            return False
        self.last, self.speed = box, (self.speed + distance / gap) / 2
        self.moved = self.moved or box.shift_from(self.first) > box.width / 2
        return True

    def steps_since_crop(self) -> float:
        if self.cropped is None:
            return math.inf
        return self.last.shift_from(self.cropped) / (STEP * self.last.width)


class Choice:
    """The cuts of one recording, in the order of its frames, and a count of all other boxes."""

    def __init__(self, tracks: Tracks) -> None:
        self.tracks, self.database = tracks, tracks.database
        self.width, self.height = tracks.recording.width, tracks.recording.height
        self.verdicts: Counter[str] = Counter()
        self.reused = 0
        self._live: dict[str, _Track] = {}
        self.database.execute(f"CREATE TABLE cuts ({', '.join(map(repr, Cut._fields))})")
        self.database.execute("CREATE INDEX cuts_by_track ON cuts (track)")
        self.database.execute("CREATE TABLE numbers (number PRIMARY KEY)")
        for boxes in progress(tracks.by_frame(), "Choosing", unit=" frames"):
            self._judge(boxes)
        for number in list(self._live):
            self._end(number)
        self.count = self.verdicts.pop(_KEPT, 0)
        self.verdicts += tracks.left_out
        if not self.count:
            raise UserError(
                f"No box of {tracks.source.path} makes a crop: {self._left_out()}.\n"
                "A crop needs a tracked person who moves, clear of others and of the frame's "
                f"edge, in a box of {MIN_WIDTH}×{MIN_HEIGHT} pixels or more."
            )

    def __iter__(self) -> Iterator[Cut]:
        return map(Cut._make, self.database.execute("SELECT * FROM cuts ORDER BY rowid"))

    def __str__(self) -> str:
        lines = [f"Of {self.tracks.count:,} boxes, left out: {self._left_out() or 'none'}."]
        if self.reused:
            lines.append(f"Numbers that began a new track after a gap or a leap: {self.reused:,}.")
        return "\n".join(lines)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for cut in self:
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
                track.verdicts[flaw] += 1
            else:
                sound.append((track, track.steps_since_crop()))
        # Half a step will do beside another's crop: shared frames show who was seen together.
        anyone_due = any(steps >= 1 for _, steps in sound)
        for track, steps in sound:
            if anyone_due and steps >= 0.5:
                self._keep(track)
            else:
                track.verdicts["near-identical"] += 1

    def _track_of(self, box: Box) -> _Track:
        if box.track in self._live:
            if self._live[box.track].follow(box):
                return self._live[box.track]
            self._end(box.track)
        is_new = self.database.execute("INSERT OR IGNORE INTO numbers VALUES (?)", [box.track])
        name = box.track if is_new.rowcount else f"{box.track}_{box.frame}"
        self.reused += not is_new.rowcount
        self._live[box.track] = _Track(name, box, box, speed=box.height / 2)
        return self._live[box.track]

    def _flaw(self, box: Box, covered: float) -> str | None:
        width, height = box.width, box.height
        if width < MIN_WIDTH or height < MIN_HEIGHT:
            return "tiny"
        if min(box.left, box.top, self.width - box.right, self.height - box.bottom) < 1.5:
            return "clipped"  # trackers stop a box at the edge, counting from 0 or from 1
        hidden = self.tracks.has_visibility and 0 <= box.visibility < LEAST_VISIBLE
        return "overlapped" if hidden or covered > MOST_COVERED * width * height else None

    def _keep(self, track: _Track) -> None:
        box = track.cropped = track.last
        track.verdicts[_KEPT] += 1
        across = down = 0.0
        if isinstance(self.tracks.source, Labels):
            across, down = (
                ((_ULTRALYTICS_GAIN - 1) * side + _ULTRALYTICS_PAD) / 2
                for side in (box.width, box.height)
            )
        left, right = max(box.left - across, 0), min(box.right + across, self.width)
        top, bottom = max(box.top - down, 0), min(box.bottom + down, self.height)
        edges = round(left), round(top), round(right), round(bottom)
        cut = Cut(box.frame, track.name, *edges, box.place)
        self.database.execute("INSERT INTO cuts VALUES (?, ?, ?, ?, ?, ?, ?)", cut)

    def _end(self, number: str) -> None:
        track = self._live.pop(number)
        if not track.moved and track.verdicts.total() >= STILL_BOXES:
            self.database.execute("DELETE FROM cuts WHERE track = ?", [track.name])
            sound = track.verdicts.pop(_KEPT, 0) + track.verdicts.pop("near-identical", 0)
            track.verdicts["never moving"] = sound
        self.verdicts += track.verdicts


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

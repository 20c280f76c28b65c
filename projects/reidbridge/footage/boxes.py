"""A box, and the table that holds a recording's boxes on the disk."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from typing import NamedTuple

from reidbridge.errors import UserError

UNKNOWN = -1  # a class, confidence or visibility that the tracker did not give


class Reading(NamedTuple):
    """What the user says of the tracks. What is None is found from the file or the pictures."""

    camera: str | None = None  # whose rows to take of a file that has several cameras'
    category: str | None = None  # the class to crop, by name or number
    offset: int | None = None  # frames to add to the tracks' numbers
    stride: int = 1  # the tracker saw every so many frames
    boxes: str | None = None  # of `rows.BOX_FORMS`
    start: datetime | None = None  # of the recording


class Box(NamedTuple):
    """One row of a tracker's output, in pixels of the upright frame."""

    frame: int
    track: str  # empty for an untracked box
    left: float
    top: float
    right: float
    bottom: float
    category: int | str
    confidence: float
    visibility: float
    camera: str
    file: str
    line: int

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def size(self) -> float:
        return max(self.width, self.height)

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.line}"

    def shift_from(self, other: "Box") -> float:
        """How far the edge that moved most has moved."""
        return max(
            abs(self.left - other.left),
            abs(self.top - other.top),
            abs(self.right - other.right),
            abs(self.bottom - other.bottom),
        )


@contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    """Sorts any number of rows in a few megabytes, and leaves nothing behind after a kill."""
    try:
        with closing(sqlite3.connect("")) as database:
            database.execute("PRAGMA cache_size = -256")  # kilobytes
            yield database
    except sqlite3.OperationalError as error:
        raise UserError(
            f"Cannot sort the boxes in a temporary file: {error}.\n"
            "Free some space, or set TMPDIR to a folder that has some."
        ) from error

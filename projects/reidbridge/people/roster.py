"""SITE/people.csv: the person of each track."""

from collections.abc import Collection, Sequence
from pathlib import Path

from reidbridge.data.answers import TrackKey, track_key
from reidbridge.data.readers.identities import plain
from reidbridge.errors import UserError, inert
from reidbridge.outputs import OutputKind
from reidbridge.people.tracks import Track
from reidbridge.tables import Table, as_csv

ROSTER = "people.csv"
COLUMNS = ("person", *Track._fields[:-1])

ROSTER_FILE = OutputKind(
    f"a table that reidbridge link wrote, headed {','.join(COLUMNS)} and with no column added",
    (".csv",),
    lambda path: set(Table(path, COLUMNS).header) - {""} == set(COLUMNS),
)


def read_roster(site: Path, tracks: Collection[str] | None = None) -> dict[TrackKey, int]:
    """Each track's person; or only for the tracks of those names, which is quicker."""
    path, found = site / ROSTER, {}
    if not (path.is_file() and path.stat().st_size):
        return {}
    table = Table(path, COLUMNS)
    if missing := set(COLUMNS[:4]) - set(table.header):
        raise UserError(f"{path} has no column {min(missing)}. Move it away, and link again.")
    person, camera, clip, track = map(table.header.index, COLUMNS[:4])
    for line, cells in table:
        if tracks is None or cells[track] in tracks:
            if not (number := plain(cells[person])).isdecimal() or len(number) > 15:
                raise UserError(
                    f"{path}, line {line}: the person {cells[person]!r} is not a number.\n"
                    "Put the number back. People are corrected with reidbridge review."
                )
            found[track_key(cells[camera], cells[clip], cells[track])] = int(number)
    return found


def write_roster(site: Path, tracks: Sequence[Track], people: Sequence[int]) -> None:
    rows = sorted(zip(people, tracks, strict=True), key=lambda row: row[0])
    cells = (
        [person, *(inert(cell) if isinstance(cell, str) else cell for cell in track[:-1])]
        for person, track in rows
    )
    ROSTER_FILE.write(site / ROSTER, as_csv([COLUMNS, *cells]).encode(errors="backslashreplace"))

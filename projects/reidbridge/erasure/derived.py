"""What `track`, `link` and `review` keep in a site about its tracks."""

from collections.abc import Iterator
from pathlib import Path

from reidbridge.data.answers import ANSWERS, COLUMNS, Knowledge, TrackKey, read_answers, track_key
from reidbridge.files import partial_of, write_bytes
from reidbridge.footage.manifest import TRACKED
from reidbridge.people import roster
from reidbridge.people.index import Index, index_folder, stored_indexes
from reidbridge.people.page import PAGE, PAGE_FILE, write_page
from reidbridge.people.tracks import Track, read_tracks
from reidbridge.tables import Table


class Derived:
    """The answers, the people and their page, the indexes, and the tracks as MOT text."""

    def __init__(self, site: Path) -> None:
        self.site, self.tracks = site, {track.key: track for track in read_tracks(site)}
        self.answers, self.people = read_answers(site, self.tracks), roster.read_roster(site)

    def confirmed(self) -> Iterator[tuple[TrackKey, TrackKey]]:
        return Knowledge(self.answers).pairs(same=True)

    def linked_with(self, theirs: set[TrackKey]) -> set[TrackKey]:
        """The tracks that `link` took for the same person."""
        people = {self.people[key] for key in theirs if key in self.people}
        return {key for key, person in self.people.items() if person in people}

    def describe(self, theirs: set[TrackKey]) -> Iterator[str]:
        if count := sum(bool(theirs & {*answer[:2]}) for answer in self.answers):
            yield f"{count:,} rows of {ANSWERS}"
        if count := len(theirs & self.people.keys()):
            yield f"{count:,} tracks in {roster.ROSTER}, on its page and in the index"

    def erase(self, theirs: set[TrackKey]) -> None:
        site = self.site
        partials = [partial_of(site / name) for name in (ANSWERS, roster.ROSTER, PAGE)]
        for partial in (*partials, *index_folder(site).glob(".*.partial")):
            partial.unlink(missing_ok=True)
        if lines := {answer.line for answer in self.answers if theirs & {*answer[:2]}}:
            write_bytes(site / ANSWERS, Table(site / ANSWERS, COLUMNS).without(lines))
        for path in stored_indexes(site):
            if not (index := Index.read(path)):
                path.unlink()
            elif theirs & {track.key for track in index.tracks}:
                index.subset([at for at, t in enumerate(index.tracks) if t.key not in theirs]).save(
                    path
                )
        for key in theirs & self.tracks.keys():
            self._erase_boxes(self.tracks[key])
        if theirs & self.people.keys():
            self._erase_people(theirs)

    def _erase_people(self, theirs: set[TrackKey]) -> None:
        kept = [key for key in self.people if key in self.tracks and key not in theirs]
        people = [self.people[key] for key in kept]
        if (self.site / PAGE).exists() and not PAGE_FILE.is_blocked(self.site / PAGE):
            summary = f"{len({*people}):,} people in {len(kept):,} tracks."
            write_page(self.site, [self.tracks[key] for key in kept], people, summary)
        table = Table(self.site / roster.ROSTER, roster.COLUMNS)
        rows = ((line, track_key(r["camera"], r["clip"], r["track"])) for line, r in table.named())
        write_bytes(table.path, table.without({line for line, key in rows if key in theirs}))

    def _erase_boxes(self, track: Track) -> None:
        """A number's other pieces may be other people, and stay."""
        recording, number = track.clip.rpartition("-")[2], track.track.partition("_")[0].encode()

        def is_theirs(line: bytes) -> bool:
            frame, name, *_ = *line.split(b","), b""
            return name == number and (track.first_frame or 0) <= int(frame) <= (
                track.last_frame or 0
            )

        for path in (self.site / TRACKED).glob("*.txt"):
            if recording and f"-{recording}-" in path.name:
                with path.open("rb") as lines:
                    write_bytes(path, b"".join(line for line in lines if not is_theirs(line)))

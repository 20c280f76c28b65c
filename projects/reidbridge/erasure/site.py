"""A person's crops in a site, and their rows in its manifest."""

from collections.abc import Iterator
from pathlib import Path

from reidbridge.data.answers import TrackKey
from reidbridge.data.crops import Crop, digest_of
from reidbridge.data.images import SUFFIXES, read_file
from reidbridge.data.integrity import inspect
from reidbridge.data.readers.manifest import Manifest
from reidbridge.erasure.derived import Derived
from reidbridge.erasure.likeness import USUAL_LIKENESS
from reidbridge.erasure.links import Key, Links, key, picture
from reidbridge.erasure.place import Place, Search, Suspect
from reidbridge.files import partial_of, write_bytes


class Site(Place):
    """Its folder may also hold pictures that are not listed, as a killed `crop` leaves them."""

    def __init__(self, manifest: Path) -> None:
        self.path, self.manifest = manifest.parent, Manifest(manifest)
        inside = (
            file for file in self.path.absolute().rglob("*") if file.suffix.lower() in SUFFIXES
        )
        files = dict.fromkeys([*(row.crop.path for row in self.manifest.rows), *map(str, inside)])
        self.keys = {
            file: picture(digest_of(read_file(file))) if Path(file).is_file() else key("file", file)
            for file in sorted(files)
        }
        self.derived, self._resolved = Derived(self.path), self.path.resolve()
        self._tracks = {row.crop.path: row.track_key(manifest) for row in self.manifest.rows}

    def link(self, links: Links) -> None:
        for row in self.manifest.rows:
            own = self.keys[row.crop.path]
            links.join(own, self._key(row.track_key(self.manifest.path)))
            if row.crop.identity:
                links.join(own, key("identity", self.path, row.crop.identity))
        for file, own in self.keys.items():
            links.join(own, key("file", file))
        for pair in self.derived.confirmed():
            links.join(*map(self._key, pair))

    def named_files(self) -> Iterator[tuple[str, Key]]:
        return iter(self.keys.items())

    def suspects(self, theirs: set[Key], search: Search) -> Iterator[Suspect]:
        sound, _ = inspect([Crop(file) for file, own in self.keys.items() if own not in theirs])
        linked = self.derived.linked_with(self._own_tracks(theirs))
        for suspect in search.among({picture(c.digest): c.path for c in sound}, search.model()):
            least = USUAL_LIKENESS if self._tracks.get(suspect.name) in linked else suspect.likeness
            yield suspect._replace(likeness=max(suspect.likeness, least))

    def describe(self, theirs: set[Key]) -> list[str]:
        crops = [f"the crop {file}" for file in sorted(self._own(theirs))]
        return [*crops, *self.derived.describe(self._own_tracks(theirs))]

    def erase(self, theirs: set[Key]) -> None:
        partial_of(self.manifest.path).unlink(missing_ok=True)
        own = self._own(theirs)
        self.derived.erase(self._own_tracks(theirs))
        if lines := {row.line for row in self.manifest.rows if row.crop.path in own}:
            write_bytes(self.manifest.path, self.manifest.without(lines))
        for file in sorted(own):
            Path(file).unlink(missing_ok=True)

    def _key(self, track: TrackKey) -> Key:
        return key("track", self._resolved, *track)

    def _own_tracks(self, theirs: set[Key]) -> set[TrackKey]:
        return {track for track in self.derived.tracks if self._key(track) in theirs}

    def _own(self, theirs: set[Key]) -> set[str]:
        return {file for file, own in self.keys.items() if own in theirs}

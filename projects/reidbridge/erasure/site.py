"""A person's crops in a site, and their rows in its manifest."""

from collections.abc import Iterator
from pathlib import Path

from reidbridge.data.crops import Crop, digest_of
from reidbridge.data.images import SUFFIXES, read_file
from reidbridge.data.integrity import inspect
from reidbridge.data.readers.identities import plain, track_name
from reidbridge.data.readers.manifest import Manifest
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

    def link(self, links: Links) -> None:
        for row in self.manifest.rows:
            crop, (clip, track, _) = row.crop, row.tracked
            own = self.keys[crop.path]
            if track_name(track):
                links.join(own, key("track", self.path.resolve(), crop.camera, clip, plain(track)))
            if crop.identity:
                links.join(own, key("identity", self.path, crop.identity))
        for file, own in self.keys.items():
            links.join(own, key("file", file))

    def named_files(self) -> Iterator[tuple[str, Key]]:
        return iter(self.keys.items())

    def suspects(self, theirs: set[Key], search: Search) -> Iterator[Suspect]:
        sound, _ = inspect([Crop(file) for file, own in self.keys.items() if own not in theirs])
        return search.among({picture(crop.digest): crop.path for crop in sound}, search.model())

    def describe(self, theirs: set[Key]) -> list[str]:
        return [f"the crop {file}" for file in sorted(self._own(theirs))]

    def erase(self, theirs: set[Key]) -> None:
        partial_of(self.manifest.path).unlink(missing_ok=True)
        own = self._own(theirs)
        if any(row.crop.path in own for row in self.manifest.rows):
            write_bytes(self.manifest.path, self.manifest.without(own).encode())
        for file in sorted(own):
            Path(file).unlink(missing_ok=True)

    def _own(self, theirs: set[Key]) -> set[str]:
        return {file for file, own in self.keys.items() if own in theirs}

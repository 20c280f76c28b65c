"""A person's traces in a run folder."""

import base64
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from reidbridge.checkpoint.format import Checkpoint
from reidbridge.checkpoint.run_folder import RunFolder
from reidbridge.data.images import EXEMPLAR, DamagedImage, decode, load_image
from reidbridge.deploy.embedder import Embedder
from reidbridge.erasure.checkpoints import Stored, erase_rows, rows_to_erase
from reidbridge.erasure.person import Person, likeness, shown
from reidbridge.errors import UserError
from reidbridge.modeling.weights.files import read_weight_file
from reidbridge.report.page import write_report

_THUMBNAIL = re.compile(rb'(?:"jpeg": "|data:image/jpeg;base64,)([A-Za-z0-9+/=]+)')


def checkpoints_in(folder: Path) -> Iterator[tuple[Path, Checkpoint]]:
    """Those that hold classes, copies under other names too."""
    for path in sorted(folder.glob("*.pth")):
        try:
            saved = Checkpoint.parse(read_weight_file(path), path)
        except UserError as error:
            raise UserError(
                f"{str(error).splitlines()[0]}\nIt may hold the person. Delete or restore it."
            ) from error
        if saved and saved.resumable:
            yield path, saved


class RunErasure:
    """Finds them, and changes nothing until told to.

    In the order `erase_thumbnails`, `erase_classes`, `erase_files`, the run is whole at any moment.
    """

    def __init__(self, path: Path, person: Person, device: str) -> None:
        self.path, self.folder, self.person, self.device = path, RunFolder(path), person, device
        self.checkpoints = [Stored.examine(*found, person) for found in checkpoints_in(path)]
        self.exemplars = sorted(path.glob(f"exemplars/{EXEMPLAR}"))
        self.scores = self._likeness_of_exemplars()
        self.rows: dict[Path, set[int]] = {}  # that go, by checkpoint
        self.files: list[Path] = []  # that go

    @property
    def recognised(self) -> set[str]:
        """The digests of the exemplars that look like the person."""
        least = self.person.least_likeness
        return {file.stem for file, score in self.scores.items() if score >= least}

    def settle(self, exemplars: set[str]) -> None:
        """Decide what goes, given the digests of the person's exemplars in any of the runs."""
        found = rows_to_erase(self.checkpoints, self.person, exemplars)
        self.rows = {path: rows for path, rows in found.items() if rows}
        needed = self._needed() if self.checkpoints else None
        self.files = [
            file
            for file in self.exemplars
            if (file.stem in exemplars if needed is None else file not in needed)
        ]
        for place in ("", "samples/", "exemplars/*/"):  # a kill left these half written
            self.files += sorted(self.path.glob(f"{place}.*.partial"))

    def _needed(self) -> set[Path]:
        return {
            self.path / "exemplars" / file
            for stored in self.checkpoints
            for file, row, *_ in stored.progress.exemplars
            if row not in self.rows.get(stored.path, ())
        }

    def exemplars_of(self, names: frozenset[tuple[str, str]]) -> set[Path]:
        return {
            self.path / "exemplars" / file
            for stored in self.checkpoints
            for file, row, *_ in stored.progress.exemplars
            if stored.progress.people.get(row) in names
        }

    @cached_property
    def thumbnails(self) -> set[bytes]:
        """The report may be older than the samples, and show other people."""
        folder = self.folder
        files = filter(Path.exists, (folder.retrievals, folder.clusters, folder.report))
        return {found for file in files for found in _THUMBNAIL.findall(file.read_bytes())}

    @property
    def found(self) -> bool:
        return bool(self.rows or self.files or self._among_thumbnails())

    def describe(self, with_thumbnails: bool) -> list[str]:
        lines = []
        for file in self.files:
            score = self.scores.get(file, 0)
            note = f": {shown(score)}" if score >= self.person.least_likeness else ""
            lines.append(f"{file.relative_to(self.path)}{note}")
        for stored in self.checkpoints:
            if rows := sorted(self.rows.get(stored.path, ())):
                people = stored.progress.people
                named = (
                    f"{row} ({people[row][1]} of {people[row][0]})" if row in people else str(row)
                    for row in rows
                )
                lines.append(
                    f"{stored.path.name}: classifier rows {', '.join(named)}, and the features "
                    "remembered of them"
                )
        if with_thumbnails and self.thumbnails:
            lines.append(f"all {len(self.thumbnails):,} thumbnails, in samples/ and any report")
        return lines or ["nothing"]

    def erase_thumbnails(self) -> None:
        """All go: they are too small to be told apart reliably, and nothing depends on them."""
        if self.thumbnails:
            self.folder.retrievals.unlink(missing_ok=True)
            self.folder.clusters.unlink(missing_ok=True)
            if self.folder.report.exists():
                write_report(self.path, photos=False)

    def erase_classes(self) -> None:
        for path, rows in self.rows.items():
            erase_rows(path, rows)

    def erase_files(self) -> None:
        for file in self.files:
            file.unlink(missing_ok=True)

    @cached_property
    def _embedder(self) -> Embedder | None:
        models = [*self.folder.finished_checkpoints(), *self.folder.checkpoints()]
        return Embedder(models[0], device=self.device) if models and self.person.paths else None

    def _likeness_of_exemplars(self) -> dict[Path, float]:
        digests = {picture.digest for picture in self.person.pictures}
        scores = {file: np.inf for file in self.exemplars if file.stem in digests}
        if self.exemplars and (embed := self._embedder):
            sound = [*filter(_is_sound, self.exemplars)]
            found = likeness(embed(self.person.paths), embed(sound))
            return dict(zip(sound, found.tolist(), strict=True)) | scores
        return scores

    def _among_thumbnails(self) -> bool:
        if not (self.thumbnails and (embed := self._embedder)):
            return False
        pictures = [decode(base64.b64decode(text), self.path) for text in sorted(self.thumbnails)]
        scores = likeness(embed(self.person.paths), embed(pictures))
        names = {f'"{Path(path).name}"'.encode() for path in self.person.paths}
        files = filter(Path.exists, (self.folder.retrievals, self.folder.clusters))
        named = any(name in text for text in map(Path.read_bytes, files) for name in names)
        return named or bool(scores.max() >= self.person.least_likeness)


def _is_sound(file: Path) -> bool:
    try:
        load_image(file)
    except DamagedImage:
        return False
    return True

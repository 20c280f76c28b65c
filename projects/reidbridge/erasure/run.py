"""A person's traces in a run folder."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.preprocessing import normalize

from reidbridge.checkpoint.format import Checkpoint
from reidbridge.checkpoint.run_folder import RunFolder, read_record
from reidbridge.data.images import EXEMPLAR
from reidbridge.data.integrity import is_unchanged
from reidbridge.erasure.checkpoint import StoredRun
from reidbridge.erasure.likeness import likeness
from reidbridge.erasure.links import Key, Links, digest_in, key, picture
from reidbridge.erasure.place import Place, Search, Suspect
from reidbridge.errors import UserError, some
from reidbridge.modeling.weights.files import read_weight_file
from reidbridge.report.page import write_report

_THUMBNAIL = re.compile(rb'"jpeg": "|data:image/jpeg;base64,')


class Run(Place):
    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, RunFolder(path)
        self.checkpoints = [*_checkpoints_in(path)]
        self.exemplars = sorted(path.glob(f"exemplars/{EXEMPLAR}"))

    @property
    def labelled_entries(self) -> set[str]:
        """Of training and of tests."""
        names = {name for stored in self.checkpoints for name in stored.cfg.DATASETS.NAMES}
        for stored in self.checkpoints:
            names |= {*stored.cfg.DATASETS.TESTS}
            for record in stored.progress.history:
                names |= {*record.scores, *[record.name] * (not record.clustering)}
        return names | read_record(self.folder.results).get("datasets", {}).keys()

    def link(self, links: Links) -> None:
        for stored in self.checkpoints:
            stored.link(links)
        for test, rows in read_record(self.folder.retrievals).get("samples", {}).items():
            shown = (each for row in rows for each in (row["query"], *row["matches"]))
            for identity in {each["identity"] for each in shown} - {None}:
                links.join(key("sampled", test, identity))

    def named_files(self) -> Iterator[tuple[str, Key]]:
        yield from ((str(file), picture(file.stem)) for file in self.exemplars)
        listings = (listing for stored in self.checkpoints for listing in stored.listings)
        crops = dict.fromkeys(crop[:2] for listing in listings for crop in listing if crop.digest)
        yield from ((path, picture(digest)) for path, digest in crops)

    def suspects(self, theirs: set[Key], search: Search) -> Iterator[Suspect]:
        """Its pictures that are still on disk, and the classes of which none is."""
        if not self.checkpoints:
            embedder = search.model()
        else:
            newest = max(self.checkpoints, key=lambda stored: stored.progress.iteration)
            embedder = search.embedder((self.folder.finished_checkpoints() or [newest.path])[0])
        files: dict[Key, str] = {}
        for path, own in self.named_files():
            if own not in theirs and own not in files and is_unchanged(path, digest_in(own)):
                files[own] = path
        yield from search.among(files, embedder)
        if self.checkpoints and embedder and search.pictures:
            yield from _unpictured(newest, theirs | files.keys(), embedder(search.pictures))

    def describe(self, theirs: set[Key]) -> list[str]:
        theirs = self._with_clusters(theirs)
        lines = [f"the exemplar {file.relative_to(self.path)}" for file in self._files(theirs)]
        for stored in self.checkpoints:
            if rows := stored.rows_of(theirs):
                named = some([_name_of(stored, row) for row in rows])
                lines.append(f"{stored.path.name}: classifier rows {named}, and their features")
            if count := stored.crops_of(theirs):
                lines.append(f"{stored.path.name}: the names of {count:,} crops")
        if self._thumbnails():
            lines.append("all thumbnails, which are too small to be told apart")
        return lines

    def erase(self, theirs: set[Key]) -> None:
        theirs = self._with_clusters(theirs)
        if self._thumbnails():
            self.folder.retrievals.unlink(missing_ok=True)
            self.folder.clusters.unlink(missing_ok=True)
            if self.folder.report.exists():
                write_report(self.path, photos=False)
        for stored in self.checkpoints:
            stored.erase(theirs)
        places = ("", "samples/", "exemplars/*/")
        half_written = (file for place in places for file in self.path.glob(f"{place}.*.partial"))
        for file in (*self._files(theirs), *half_written):
            file.unlink(missing_ok=True)

    def _with_clusters(self, theirs: set[Key]) -> set[Key]:
        return theirs.union(*(stored.clusters_of(theirs) for stored in self.checkpoints))

    def _files(self, theirs: set[Key]) -> list[Path]:
        return [file for file in self.exemplars if picture(file.stem) in theirs]

    def _thumbnails(self) -> bool:
        folder = self.folder
        files = filter(Path.exists, (folder.retrievals, folder.clusters, folder.report))
        return any(_THUMBNAIL.search(file.read_bytes()) for file in files)


def _checkpoints_in(folder: Path) -> Iterator[StoredRun]:
    """Those that hold classes, copies under other names too."""
    for path in sorted(folder.glob("*.pth")):
        try:
            saved = Checkpoint.parse(read_weight_file(path), path)
        except UserError as error:
            raise UserError(
                f"{str(error).splitlines()[0]}\nIt may hold the person. Delete or restore it."
            ) from error
        if saved and saved.resumable:
            yield StoredRun(path, saved)


def _unpictured(stored: StoredRun, known: set[Key], pictures: np.ndarray) -> Iterator[Suspect]:
    """A classifier row is near its class's embeddings, which lead those of any joined model."""
    pictured = {member.row for member in stored.members if picture(member.digest) in known}
    rows = np.flatnonzero(stored.classifier.any(1))
    own = normalize(pictures[:, : stored.classifier.shape[1]])
    for row, score in zip(rows.tolist(), likeness(own, stored.classifier[rows]), strict=True):
        if row not in pictured and stored.class_key(row) not in known:
            name = f"classifier row {_name_of(stored, row)} of {stored.path.parent}"
            yield Suspect(stored.class_key(row), float(score), name)


def _name_of(stored: StoredRun, row: int) -> str:
    entry, identity = stored.progress.people.get(row, ("", ""))
    return f"{row} ({identity} of {entry})" if entry else str(row)

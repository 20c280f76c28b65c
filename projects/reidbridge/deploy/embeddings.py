"""Embeddings of image files, and the .npz format that stores them."""

import functools
import logging
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock

from reidbridge.data.crops import Crop, digest_of
from reidbridge.data.images import find_images
from reidbridge.data.integrity import inspect
from reidbridge.data.readers.manifest import Manifest, manifest_of
from reidbridge.deploy.embedder import Embedder
from reidbridge.errors import UserError, some
from reidbridge.files import cache_folder, check_version
from reidbridge.outputs import OutputKind

logger = logging.getLogger(__name__)

EMBEDDINGS_VERSION = 2
SAME_PICTURE = 0.99999  # a cosine; runtimes and batch sizes round differently
_FIRST_ARRAYS = {"paths", "embeddings", "model", "format_version"}


def _holds_embeddings(path: Path) -> bool:
    with np.load(path, allow_pickle=False) as arrays:
        return set(arrays) - {"digests", "origins"} == _FIRST_ARRAYS


EMBEDDING_FILE = OutputKind("a file that reidbridge embed wrote", (".npz",), _holds_embeddings)


class Embeddings(NamedTuple):
    """N rows. The three arrays of text are [N]."""

    paths: np.ndarray
    rows: np.ndarray  # [N, D] float32, unit length
    model_id: str
    digests: np.ndarray  # of each image file; empty for a row that version 1 stored
    origins: np.ndarray  # for a migrated row, the model that embedded it; empty for an exact one

    @classmethod
    def of_crops(cls, embedder: Embedder, crops: Sequence[Crop]) -> "Embeddings":
        paths, digests = [crop.path for crop in crops], [crop.digest for crop in crops]
        exact = np.full(len(crops), "")
        return cls(np.array(paths), embedder(paths), embedder.model_id, np.array(digests), exact)

    @classmethod
    def of_sources(cls, embedder: Embedder, sources: Sequence[Path]) -> "Embeddings":
        """Stored files and images together. A picture that several of them hold counts once."""
        stored = [source for source in sources if source.suffix.lower() == ".npz"]
        parts = [cls.load(source, embedder) for source in stored]
        if images := [source for source in sources if source not in stored]:
            parts.append(cls.of_crops(embedder, usable_images(images)))
        return functools.reduce(cls.merged, parts)

    def merged(self, other: "Embeddings") -> "Embeddings":
        """Each picture once. An exact row replaces a migrated one, and never the reverse."""
        theirs, ours = self._same_pictures(other).T
        better = (self.origins[ours] != "") | (other.origins[theirs] == "")
        count = len(self.paths)
        places = np.arange(count)
        places[ours[better]] = count + theirs[better]
        new = np.setdiff1d(np.arange(len(other.paths)), theirs)
        paths, rows, digests, origins = (
            np.concatenate([getattr(self, name), getattr(other, name)])
            for name in ("paths", "rows", "digests", "origins")
        )
        both = Embeddings(paths, rows, self.model_id, digests, origins)
        return both.subset(np.concatenate([places, count + new]))

    def _same_pictures(self, other: "Embeddings") -> np.ndarray:
        """[M, 2] rows of `other` and of this. A name may have been used again for another crop."""
        by_path: dict[str, list[int]] = {}
        for row, path in enumerate(self.paths.tolist()):
            by_path.setdefault(path, []).append(row)

        def same(theirs: int, ours: int) -> bool:
            if self.digests[ours] and other.digests[theirs]:
                return self.digests[ours] == other.digests[theirs]
            if self.origins[ours] and self.origins[ours] == other.origins[theirs]:
                return True  # one gallery, migrated twice
            return self.rows[ours] @ other.rows[theirs] >= SAME_PICTURE

        pairs = [
            (theirs, ours)
            for theirs, path in enumerate(other.paths.tolist())
            for ours in by_path.get(path, ())
            if same(theirs, ours)
        ]
        return np.array(pairs, np.int64).reshape(-1, 2)

    def subset(self, kept: np.ndarray) -> "Embeddings":
        """By a mask, or by row numbers."""
        paths, rows, digests, origins = self.paths, self.rows, self.digests, self.origins
        return Embeddings(paths[kept], rows[kept], self.model_id, digests[kept], origins[kept])

    def save(self, path: Path) -> None:
        with EMBEDDING_FILE.open(path) as file:
            np.savez(
                file,
                paths=self.paths,
                embeddings=self.rows,
                model=self.model_id,
                digests=self.digests,
                origins=self.origins,
                format_version=EMBEDDINGS_VERSION,
            )

    def add_to(self, path: Path) -> "Embeddings":
        """Store these rows beside those that the file holds, and return them all."""
        with claimed(path):
            found = rows_to_keep(path, self.model_id, self.digests[self.origins == ""])
            whole = found.merged(self) if found else self
            whole.save(path)
        return whole

    @classmethod
    def read(cls, path: Path) -> "Embeddings":
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                check_version(int(arrays["format_version"]), EMBEDDINGS_VERSION, path)
                paths = arrays["paths"]
                marks = [arrays.get(key, np.full(len(paths), "")) for key in ("digests", "origins")]
                return cls(paths, arrays["embeddings"], str(arrays["model"]), *marks)
        except UserError:
            raise
        except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise UserError(
                f"{path} is damaged, or was not written by reidbridge embed."
            ) from error

    @classmethod
    def load(cls, path: Path, embedder: Embedder) -> "Embeddings":
        """Read a file that `embedder`'s model made."""
        found = cls.read(path)
        if found.model_id != embedder.model_id:
            raise UserError(
                f"{path} was made by another model ({found.model_id}, not {embedder.model_id}), so "
                "similarities would mean nothing.\nEmbed the images again with this checkpoint. If "
                "they are gone, carry the file over:\n"
                "  reidbridge migrate OLD_CHECKPOINT NEW_CHECKPOINT GALLERY.npz --images IMAGES "
                "-o NEW.npz"
            )
        return found


@contextmanager
def claimed(gallery: Path) -> Iterator[None]:
    """Take turns at changing a gallery, so that no command undoes another's change."""
    folder = cache_folder() / "locks"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / digest_of(bytes(gallery.resolve()))):
        yield


def rows_to_keep(
    path: Path, model_id: str, remade: Sequence[str] | np.ndarray
) -> Embeddings | None:
    """What an output holds already. Another model's rows may go only if all are being made again.

    Args:
        remade: the digests of the pictures that get exact rows.
    """
    EMBEDDING_FILE.check(path)
    if not (path.exists() and path.stat().st_size):
        return None
    found = Embeddings.read(path)
    if found.model_id == model_id:
        return found
    if lost := found.paths[~np.isin(found.digests, remade) | (found.digests == "")].tolist():
        raise UserError(
            f"{path} is another gallery: it holds another model's rows, and this command does not "
            f"make {len(lost):,} of them again, such as {lost[0]}.\nNothing was changed. Choose a "
            "new name, or carry that gallery over with reidbridge migrate."
        )
    return None


def usable_images(sources: Sequence[Path]) -> list[Crop]:
    """Those of files, folders, sites and manifests. Damaged images are named and left out."""
    crops, damaged = inspect([Crop(path) for source in sources for path in _listed(source)])
    if damaged:
        logger.warning("%d damaged images left out: %s", len(damaged), some(damaged))
    if not crops:
        raise UserError(f"There is no usable image in {some(sources)}.")
    return crops


def _listed(source: Path) -> list[str]:
    source = manifest_of(source.expanduser().absolute())
    if not source.exists():
        raise UserError(f"There is no file or folder {source}.")
    if source.is_dir():
        return [str(path) for path in find_images(source)]
    if source.suffix.lower() in (".csv", ".tsv", ".txt"):
        return [row.crop.path for row in Manifest(source).rows]
    return [str(source)]

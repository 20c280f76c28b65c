"""Embeddings of image files, and the .npz format that stores them."""

import functools
import itertools
import logging
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reidbridge.data.crops import Crop
from reidbridge.data.images import find_images
from reidbridge.data.integrity import inspect
from reidbridge.data.readers.manifest import Manifest
from reidbridge.deploy.embedder import Embedder
from reidbridge.errors import UserError, some
from reidbridge.files import check_version
from reidbridge.outputs import OutputKind

logger = logging.getLogger(__name__)

EMBEDDINGS_VERSION = 1
SAME_PICTURE = 0.99999  # a cosine; runtimes and batch sizes round differently


def _holds_embeddings(path: Path) -> bool:
    with np.load(path, allow_pickle=False) as arrays:
        return set(arrays) == {"paths", "embeddings", "model", "format_version"}


EMBEDDING_FILE = OutputKind("a file that reidbridge embed wrote", (".npz",), _holds_embeddings)


class Embeddings(NamedTuple):
    paths: list[str]
    rows: np.ndarray  # [N, D] float32, unit length
    model_id: str

    @classmethod
    def of_images(cls, embedder: Embedder, sources: Sequence[Path]) -> "Embeddings":
        paths = [crop.path for crop in usable_images(sources)]
        return cls(paths, embedder(paths), embedder.model_id)

    @classmethod
    def of_sources(cls, embedder: Embedder, sources: Sequence[Path]) -> "Embeddings":
        """Stored files and images together. A picture that several of them hold counts once."""
        stored = [source for source in sources if source.suffix.lower() == ".npz"]
        parts = [cls.load(source, embedder) for source in stored]
        if images := [source for source in sources if source not in stored]:
            parts.append(cls.of_images(embedder, images))
        return functools.reduce(cls._followed_by, parts)

    def _followed_by(self, other: "Embeddings") -> "Embeddings":
        """A name may have been used again for another crop, so the rows must agree too."""
        places = {path: at for at, path in enumerate(self.paths)}
        new = other.subset(
            [
                path not in places or row @ self.rows[places[path]] < SAME_PICTURE
                for path, row in zip(other.paths, other.rows, strict=True)
            ]
        )
        return self._replace(paths=self.paths + new.paths, rows=np.vstack([self.rows, new.rows]))

    def subset(self, kept: Sequence[bool] | np.ndarray) -> "Embeddings":
        rows = self.rows[np.asarray(kept, bool)]
        return self._replace(paths=[*itertools.compress(self.paths, kept)], rows=rows)

    def save(self, path: Path) -> None:
        with EMBEDDING_FILE.open(path) as file:
            np.savez(
                file,
                paths=np.array(self.paths, str),
                embeddings=self.rows,
                model=self.model_id,
                format_version=EMBEDDINGS_VERSION,
            )

    @classmethod
    def read(cls, path: Path) -> "Embeddings":
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                version = int(arrays["format_version"])
                found = cls(arrays["paths"].tolist(), arrays["embeddings"], str(arrays["model"]))
        except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise UserError(
                f"{path} is damaged, or was not written by reidbridge embed."
            ) from error
        check_version(version, EMBEDDINGS_VERSION, path)
        return found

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


def usable_images(sources: Sequence[Path]) -> list[Crop]:
    """Those of files, folders and manifests. Damaged images are named and left out."""
    crops, damaged = inspect([Crop(path) for source in sources for path in _listed(source)])
    if damaged:
        logger.warning("%d damaged images left out: %s", len(damaged), some(damaged))
    if not crops:
        raise UserError(f"There is no usable image in {some(sources)}.")
    return crops


def _listed(source: Path) -> list[str]:
    source = source.expanduser().absolute()
    if not source.exists():
        raise UserError(f"There is no file or folder {source}.")
    if source.is_dir():
        return [str(path) for path in find_images(source)]
    if source.suffix.lower() in (".csv", ".tsv", ".txt"):
        return [row.crop.path for row in Manifest(source).rows]
    return [str(source)]

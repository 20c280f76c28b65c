"""Embeddings of image files, and the .npz format that stores them."""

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
        """Embed image files, folders and manifests. Damaged images are named and left out."""
        crops, damaged = inspect([Crop(path) for source in sources for path in _listed(source)])
        if damaged:
            logger.warning("%d damaged images left out: %s", len(damaged), some(damaged))
        if not crops:
            raise UserError(f"There is no usable image in {some(sources)}.")
        paths = [crop.path for crop in crops]
        return cls(paths, embedder(paths), embedder.model_id)

    def save(self, path: Path) -> None:
        with EMBEDDING_FILE.open(path) as file:
            np.savez(
                file,
                paths=np.array(self.paths),
                embeddings=self.rows,
                model=self.model_id,
                format_version=EMBEDDINGS_VERSION,
            )

    @classmethod
    def load(cls, path: Path, embedder: Embedder) -> "Embeddings":
        """Read a file that `embedder`'s model made."""
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                version = int(arrays["format_version"])
                found = cls(arrays["paths"].tolist(), arrays["embeddings"], str(arrays["model"]))
        except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise UserError(
                f"{path} is damaged, or was not written by reidbridge embed."
            ) from error
        check_version(version, EMBEDDINGS_VERSION, path)
        if found.model_id != embedder.model_id:
            raise UserError(
                f"{path} was made by another model ({found.model_id}, not {embedder.model_id}), so "
                "similarities would mean nothing.\nEmbed the images again with this checkpoint."
            )
        return found


def _listed(source: Path) -> list[str]:
    source = source.expanduser().absolute()
    if not source.exists():
        raise UserError(f"There is no file or folder {source}.")
    if source.is_dir():
        return [str(path) for path in find_images(source)]
    if source.suffix.lower() in (".csv", ".tsv", ".txt"):
        return [row.crop.path for row in Manifest(source).rows]
    return [str(source)]

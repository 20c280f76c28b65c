"""Embeddings in three lines."""

import itertools
import os
from collections.abc import Callable, Iterable, Sized
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from PIL import Image
from tqdm import tqdm

from reidbridge.data.images import decode, read_file, to_rgb
from reidbridge.deploy.runtimes import open_runtime
from reidbridge.errors import UserError

if TYPE_CHECKING:
    import torch

Picture: TypeAlias = "str | os.PathLike[str] | Image.Image | np.ndarray | torch.Tensor"
_THREADS_FROM = 16  # images in a batch; fewer are ready before threads have started


class Embedder:
    """Turns person crops into unit-length rows, whose dot products are cosine similarities.

    Args:
        checkpoint: a ``.pth`` file that reidbridge wrote, or a finished run's folder; or any of
            its ``.onnx`` exports, which runs without torch.
        device: "cuda" falls back to the CPU when there is no GPU. A GPU that torch cannot use,
            as with too old a driver, is refused.
        batch_size: the images that go through the network at once.
    """

    def __init__(
        self, checkpoint: str | Path, *, device: str = "cuda", batch_size: int = 64
    ) -> None:
        if batch_size < 1:
            raise UserError("batch_size must be 1 or more.")
        self._path, self._batch_size = Path(checkpoint).expanduser(), batch_size
        self.runtime = open_runtime(self._path, str(device))

    @property
    def model_id(self) -> str:
        """Embeddings can be compared only if this is the same, as for a model and its exports."""
        return self.runtime.model_id

    def __call__(self, images: "Picture | Iterable[Picture]") -> np.ndarray:
        """[N, D] float32 for paths, PIL images, or uint8 RGB arrays of [H, W, 3], of any sizes.

        One image gives one row. A progress bar appears on a terminal when the work takes a while.
        """
        given = _as_iterable(images)
        total = len(given) if isinstance(given, Sized) else None
        pictures = itertools.starmap(_taken, enumerate(given))
        rows = [np.empty((0, self.runtime.width), np.float32)]
        bar = tqdm(desc="Embedding", total=total, disable=None, leave=False, delay=1)
        with bar, ThreadPoolExecutor(os.cpu_count()) as threads:
            while batch := list(itertools.islice(pictures, self._batch_size)):
                each: Any = map if len(batch) < _THREADS_FROM else threads.map
                pixels = each(lambda picture: self.runtime.resize(picture()), batch)
                rows.append(self._embed(np.stack(list(pixels))))
                bar.update(len(batch))
        return np.concatenate(rows)

    def _embed(self, pixels: np.ndarray) -> np.ndarray:
        rows = self.runtime(pixels)
        if not (np.isfinite(rows).all() and rows.any(axis=1).all()):
            raise UserError(
                f"{self._path} has diverged: its embeddings are NaN or of no length.\n"
                "Use an earlier checkpoint, or train again with a lower SOLVER.BASE_LR."
            )
        return rows


def _as_iterable(images: Any) -> Iterable[Picture]:
    is_one_array = getattr(images, "ndim", 0) in (2, 3)
    return (
        [images] if is_one_array or isinstance(images, str | os.PathLike | Image.Image) else images
    )


def _taken(index: int, picture: Any) -> Callable[[], Image.Image]:
    """Copy a picture now, as an iterator may refill its image, array or file. Decoding can wait."""
    if isinstance(picture, str | os.PathLike):
        return partial(decode, read_file(Path(picture)), Path(picture))
    if not isinstance(picture, Image.Image):
        picture = _from_array(picture)
    if not picture.width or not picture.height:
        raise UserError(
            f"The image at index {index} is empty: uint8 RGB of [{picture.height}, "
            f"{picture.width}, 3] has no pixels. Leave out boxes that lie outside their frame."
        )
    copy = to_rgb(picture)
    return lambda: copy


def _from_array(array: Any) -> Image.Image:
    pixels = np.asarray(array.cpu() if hasattr(array, "cpu") else array)
    if pixels.ndim in (2, 3) and 0 in pixels.shape[:2]:
        return Image.new("RGB", (pixels.shape[1], pixels.shape[0]))
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        raise UserError(
            f"An image array must be uint8 RGB of [height, width, 3], not {pixels.dtype} of "
            f"{list(pixels.shape)}. OpenCV's arrays are BGR: pass frame[..., ::-1]."
        )
    return Image.fromarray(pixels)

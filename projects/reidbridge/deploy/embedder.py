"""Embeddings in three lines."""

import itertools
import os
from collections.abc import Callable, Iterable, Sized
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from tqdm import tqdm

from reidbridge.data.images import decode, read_file, to_rgb
from reidbridge.deploy.network import Network
from reidbridge.device import autocast, choose_device, exact_float32, memory_advice
from reidbridge.errors import UserError

Picture = str | os.PathLike[str] | Image.Image | np.ndarray | torch.Tensor


class Embedder:
    """Turns person crops into unit-length rows, whose dot products are cosine similarities.

    Args:
        checkpoint: a ``.pth`` file that reidbridge wrote, or a finished run's folder.
        device: "cuda" falls back to the CPU when there is no GPU. A GPU that torch cannot use,
            as with too old a driver, is refused.
        batch_size: the images that go through the network at once.
    """

    def __init__(
        self, checkpoint: str | Path, *, device: str = "cuda", batch_size: int = 64
    ) -> None:
        if batch_size < 1:
            raise UserError("batch_size must be 1 or more.")
        self._device, self._batch_size = choose_device(str(device)), batch_size
        self._network = Network(checkpoint)
        with memory_advice("loading the model", "Choose another device, such as cuda:1 or cpu."):
            self._network.to(self._device).to(memory_format=torch.channels_last)

    @property
    def model_id(self) -> str:
        """Embeddings can be compared only if this is the same."""
        return self._network.identifier

    @torch.inference_mode()
    def __call__(self, images: Picture | Iterable[Picture]) -> np.ndarray:
        """[N, D] float32 for paths, PIL images, or uint8 RGB arrays of [H, W, 3], of any sizes.

        One image gives one row. A progress bar appears on a terminal when the work takes a while.
        """
        given = _as_iterable(images)
        total = len(given) if isinstance(given, Sized) else None
        pictures = itertools.starmap(_taken, enumerate(given))
        rows = [np.empty((0, self._network.width), np.float32)]
        bar = tqdm(desc="Embedding", total=total, disable=None, leave=False, delay=1)
        with bar, ThreadPoolExecutor(torch.get_num_threads()) as threads:
            while batch := list(itertools.islice(pictures, self._batch_size)):
                pixels = threads.map(lambda picture: self._network.resize(picture()), batch)
                rows.append(self._embed(np.stack(list(pixels))))
                bar.update(len(batch))
        return np.concatenate(rows)

    def _embed(self, pixels: np.ndarray) -> np.ndarray:
        """[N, H, W, 3] uint8 to [N, D], in float32 whatever the caller has set."""
        remedy = f"Lower --batch-size (Embedder's batch_size) from {self._batch_size}."
        with memory_advice("embedding", remedy), exact_float32(), autocast(self._device, None):
            batch = torch.from_numpy(pixels).to(self._device).permute(0, 3, 1, 2).float()
            rows = self._network(batch).cpu().numpy()
        if not (np.isfinite(rows).all() and rows.any(axis=1).all()):
            raise UserError(
                f"{self._network.path} has diverged: its embeddings are NaN or of no length.\n"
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
    pixels = np.asarray(array.cpu() if isinstance(array, torch.Tensor) else array)
    if pixels.ndim in (2, 3) and 0 in pixels.shape[:2]:
        return Image.new("RGB", (pixels.shape[1], pixels.shape[0]))
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        raise UserError(
            f"An image array must be uint8 RGB of [height, width, 3], not {pixels.dtype} of "
            f"{list(pixels.shape)}. OpenCV's arrays are BGR: pass frame[..., ::-1]."
        )
    return Image.fromarray(pixels)

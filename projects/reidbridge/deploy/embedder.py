"""Embeddings in three lines."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from tqdm import tqdm

from reidbridge.data.images import load_image, to_rgb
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
        pictures = _as_list(images)
        embeddings = np.empty((len(pictures), self._network.width), np.float32)
        bar = tqdm(desc="Embedding", total=len(pictures), disable=None, leave=False, delay=1)
        with bar, ThreadPoolExecutor(torch.get_num_threads()) as threads:
            for start in range(0, len(pictures), self._batch_size):
                rows = slice(start, start + self._batch_size)
                batch = torch.from_numpy(np.stack(list(threads.map(self._prepare, pictures[rows]))))
                embeddings[rows] = self._embed(batch)
                bar.update(len(batch))
        return embeddings

    def _embed(self, batch: torch.Tensor) -> np.ndarray:
        """[N, H, W, 3] uint8 to [N, D], in float32 whatever the caller has set."""
        remedy = f"Lower --batch-size (Embedder's batch_size) from {self._batch_size}."
        with memory_advice("embedding", remedy), exact_float32(), autocast(self._device, None):
            return self._network(batch.to(self._device).permute(0, 3, 1, 2).float()).cpu().numpy()

    def _prepare(self, picture: Picture) -> np.ndarray:
        if isinstance(picture, str | os.PathLike):
            return self._network.resize(load_image(Path(picture)))
        image = picture if isinstance(picture, Image.Image) else _from_array(picture)
        return self._network.resize(to_rgb(image))


def _as_list(images: Any) -> list[Picture]:
    if isinstance(images, str | os.PathLike | Image.Image) or getattr(images, "ndim", 0) in (2, 3):
        images = [images]
    pictures = list(images)
    for picture in pictures:
        if isinstance(picture, Image.Image):
            picture.load()  # Pillow reads lazily, which two threads must not do at once
    return pictures


def _from_array(array: Any) -> Image.Image:
    pixels = np.asarray(array.cpu() if isinstance(array, torch.Tensor) else array)
    if (
        pixels.dtype != np.uint8
        or not pixels.size
        or pixels.ndim < 2
        or pixels.shape[2:] not in ((), (3,), (4,))
    ):
        raise UserError(
            f"An image array must be uint8 RGB of [height, width, 3], not {pixels.dtype} of "
            f"{list(pixels.shape)}. OpenCV's arrays are BGR: pass frame[..., ::-1]."
        )
    return Image.fromarray(pixels)

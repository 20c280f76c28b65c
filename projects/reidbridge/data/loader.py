"""Batches of decoded images, from a cache where possible and from worker processes otherwise."""

import math
import os
import signal
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from fastreid.config import CfgNode
from fastreid.utils import comm
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from reidbridge.data.images import DamagedImage, load_image
from reidbridge.data.resize import Resize
from reidbridge.data.transforms import Transform
from reidbridge.errors import STOP_SIGNALS

_WORKER_GRACE_SECONDS = 30
_FORKS = hasattr(os, "fork")


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy through pinned memory, so that the host does not wait for the device."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


class _Decoding(Dataset):
    def __init__(self, orders: list[list[tuple[int, str, int]]], transform: Transform) -> None:
        self.orders, self.transform = orders, transform

    def __len__(self) -> int:
        return len(self.orders)

    def __getitem__(self, index: int) -> dict[int, np.ndarray] | DamagedImage:
        try:
            return {
                place: self.transform(load_image(path), seed)
                for place, path, seed in self.orders[index]
            }
        except DamagedImage as fault:  # returned, since torch would wrap it in a traceback
            return DamagedImage(f"{fault}\nIt changed during the run. Restore it and --resume.")


def _unchanged(decoded: Any) -> Any:
    return decoded


def _start_worker(_: int) -> None:
    """Outlive a signal to the whole process group, so that the trainer can finish and save."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(_WORKER_GRACE_SECONDS))
    if _FORKS:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


def _forked(loader: DataLoader) -> Iterator[Any]:
    """Start the workers with the stop signals held back until `_start_worker` has run."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        return iter(loader)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class ImageLoader:
    """Keeps decoded images up to `cache_bytes`, and decodes the others ahead of their use."""

    def __init__(self, device: torch.device, workers: int = 0, cache_bytes: float = 0) -> None:
        self.device, self.workers, self.free_bytes = device, workers, cache_bytes
        self._caches: dict[Resize, dict[str, np.ndarray]] = defaultdict(dict)

    @classmethod
    def from_config(cls, cfg: CfgNode, device: torch.device) -> "ImageLoader":
        ranks = comm.get_local_size()
        workers = min(cfg.DATALOADER.NUM_WORKERS, os.cpu_count() or 1)
        return cls(device, workers, cfg.DATALOADER.CACHE_GB * 2**30 / ranks)

    def batches(
        self, plan: Sequence[Sequence[str]], transform: Transform, seeds: np.ndarray | None = None
    ) -> Generator[Tensor, None, None]:
        """Yield [N, H, W, 3] uint8 on the device for each list of paths, copied a batch ahead.

        `seeds`, [batches, N], drives a random transform.
        """
        ahead = None
        for arrays in self._decoded(plan, transform, seeds):
            shape = (len(arrays), *arrays[0].shape)
            batch = torch.empty(shape, dtype=torch.uint8, pin_memory=self.device.type == "cuda")
            np.stack(arrays, out=batch.numpy())
            ready, ahead = ahead, batch.to(self.device, non_blocking=True)
            if ready is not None:
                yield ready
        if ahead is not None:
            yield ahead

    def _decoded(
        self, plan: Sequence[Sequence[str]], transform: Transform, seeds: np.ndarray | None
    ) -> Iterator[list[np.ndarray]]:
        cache, room, shape = {}, 0.0, (0, 0, 3)
        if isinstance(transform, Resize):
            cache, shape = self._caches[transform], (*transform.output_size, 3)
            room = self.free_bytes // math.prod(shape)
        to_keep: set[str] = set()
        orders = []
        for step, paths in enumerate(plan):
            order = []
            for place, path in enumerate(paths):
                if path not in cache and path not in to_keep:
                    order.append((place, path, 0 if seeds is None else int(seeds[step, place])))
                    if len(to_keep) < room:
                        to_keep.add(path)
            orders.append(order)
        # One block, made now: small arrays between a network's activations would split the heap.
        slots = dict(zip(to_keep, np.empty((len(to_keep), *shape), np.uint8), strict=True))

        decoded = self._decode([order for order in orders if order], transform)
        for paths, order in zip(plan, orders, strict=True):
            fresh = next(decoded) if order else {}
            if isinstance(fresh, DamagedImage):
                raise fresh
            for place, array in fresh.items():
                if (slot := slots.get(paths[place])) is not None:
                    slot[:], cache[paths[place]] = array, slot
                    self.free_bytes -= array.nbytes
            yield [fresh[at] if at in fresh else cache[path] for at, path in enumerate(paths)]

    def _decode(self, orders: list[Any], transform: Transform) -> Iterator[Any]:
        workers = min(self.workers, len(orders))
        # A spawned rank would spawn its workers too, and pay for every import again each epoch.
        forked = workers and _FORKS
        loader = DataLoader(
            _Decoding(orders, transform),
            batch_size=None,
            num_workers=workers,
            collate_fn=_unchanged,
            worker_init_fn=_start_worker,
            multiprocessing_context="fork" if forked else None,
            generator=torch.Generator(),  # or it would draw from the global one
        )
        yield from _forked(loader) if forked else loader

"""A run's speed, time left and peak memory."""

import logging
import resource
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta

import torch

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_REPORTS = 50
_RUSAGE_UNIT = 1 if sys.platform == "darwin" else 1024


class Pace:
    """Times steps apart from all else, which is taken to recur with each epoch.

    Args:
        work: what is left of the run, in steps times their site's `Plan.effort`.
        record: takes each report.
    """

    def __init__(
        self, work: float, device: torch.device, record: Callable[[Mapping[str, float]], None]
    ) -> None:
        self._work, self._device, self._record = work, device, record
        self._started = self._last_step = time.monotonic()
        self._begun = self._done = self._images = self._in_steps = self._effort = 0.0

    def start_epoch(self, steps: int, effort: float) -> None:
        self._begun, self._effort = self._begun + steps * effort, effort
        self._last_step = time.monotonic()

    def add_step(self, images: int) -> None:
        before, self._last_step = self._last_step, time.monotonic()
        self._in_steps += self._last_step - before
        self._images += images
        self._done += self._effort

    def figures(self) -> dict[str, float]:
        """Before the first step, only the memory is known."""
        found = peak_memory(self._device)
        if self._done:
            besides = time.monotonic() - self._started - self._in_steps
            found["images_per_second"] = self._images / self._in_steps
            found["seconds_left"] = (self._work - self._done) * self._in_steps / self._done
            found["seconds_left"] += (self._work - self._begun) * besides / self._begun
        return found

    def report(self) -> None:
        found = self.figures()
        self._record(found)
        logger.info("%s", describe_pace(found))

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """From a thread, since one clustering or scoring can take minutes."""
        over = threading.Event()

        def keep_reporting() -> None:
            while not over.wait(SECONDS_BETWEEN_REPORTS):
                self.report()

        thread = threading.Thread(target=keep_reporting, daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()


def peak_memory(device: torch.device) -> dict[str, float]:
    """Of this process, in GB."""
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RUSAGE_UNIT
    found = {"peak_memory_gb": resident / 1e9}
    if device.type == "cuda":
        found["peak_gpu_memory_gb"] = torch.cuda.max_memory_reserved(device) / 1e9
    return found


def describe_pace(found: Mapping[str, float]) -> str:
    text = f"Peak memory {found['peak_memory_gb']:.1f} GB"
    if "peak_gpu_memory_gb" in found:
        text += f", and {found['peak_gpu_memory_gb']:.1f} GB on the GPU"
    if "seconds_left" in found:
        left = timedelta(seconds=round(found["seconds_left"]))
        return f"{found['images_per_second']:.1f} images a second, {left} left. {text}."
    return f"{text}."

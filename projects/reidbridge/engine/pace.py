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
_SCORED_PER_TRAINED = 3  # a backward pass costs about two forward ones
_RUSAGE_UNIT = 1 if sys.platform == "darwin" else 1024


class Pace:
    """Times steps and sites' last scorings. All else is taken to recur with each epoch.

    Args:
        work: what is left of the run, in steps times their site's `Plan.effort`.
        to_score: the images that the sites' last scorings have left.
        record: takes each report.
    """

    def __init__(
        self,
        work: float,
        to_score: int,
        device: torch.device,
        record: Callable[[Mapping[str, float]], None],
    ) -> None:
        self._work, self._to_score, self._device, self._record = work, to_score, device, record
        self._started = self._last_step = time.monotonic()
        self._begun = self._done = self._images = self._in_steps = self._effort = 0.0
        self._in_scorings = 0.0
        self._scoring_since: float | None = None

    def start_epoch(self, steps: int, effort: float) -> None:
        self._begun, self._effort = self._begun + steps * effort, effort
        self._last_step = time.monotonic()

    def add_step(self, images: int) -> None:
        before, self._last_step = self._last_step, time.monotonic()
        self._in_steps += self._last_step - before
        self._images += images
        self._done += self._effort

    @contextmanager
    def scoring(self, images: int) -> Iterator[None]:
        self._scoring_since = since = time.monotonic()
        yield
        self._in_scorings += time.monotonic() - since
        self._to_score, self._scoring_since = self._to_score - images, None

    def figures(self) -> dict[str, float]:
        """Before the first step, only the memory is known."""
        found = peak_memory(self._device)
        if self._done:
            now, speed = time.monotonic(), self._images / self._in_steps
            in_this_scoring = now - (self._scoring_since or now)
            besides = now - self._started - self._in_steps - self._in_scorings - in_this_scoring
            found["images_per_second"] = speed
            found["seconds_left"] = (
                (self._work - self._done) * self._in_steps / self._done
                + (self._work - self._begun) * besides / self._begun
                + max(0, self._to_score / (_SCORED_PER_TRAINED * speed) - in_this_scoring)
            )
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

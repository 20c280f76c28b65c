"""Timing, memory and made-up embeddings for the benchmarks."""

import platform
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import psutil
import torch
import torch.nn.functional as F

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Measured(NamedTuple):
    result: Any
    seconds: float
    cpu_seconds: float
    gigabytes: float  # the peak of resident memory, beyond what was held before

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} CPU-s), +{self.gigabytes:.2f} GB"


def hardware() -> str:
    name = torch.cuda.get_device_name() if DEVICE.type == "cuda" else platform.machine()
    return f"{name}, {torch.get_num_threads()} threads, torch {torch.__version__}"


def clock() -> float:
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def measure(work: Callable[[], Any]) -> Measured:
    process, done = psutil.Process(), threading.Event()
    resident = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.01):
            resident.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    started, cpu_started = clock(), time.process_time()
    try:
        result = work()
    finally:
        done.set()
    seconds, cpu_seconds = clock() - started, time.process_time() - cpu_started
    return Measured(result, seconds, cpu_seconds, (max(resident) - resident[0]) / 1e9)


def typical(runs: Sequence[Measured]) -> Measured:
    """The run of median time, with the most memory that any took."""
    middle = sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]
    return middle._replace(gigabytes=max(run.gigabytes for run in runs))


def embeddings(rows: int, width: int, per_person: int = 17) -> tuple[torch.Tensor, ...]:
    """Unit-length features, identities and cameras, hard enough to leave merges and outliers.

    People differ in 48 directions; each image adds its camera's offset and noise of its own level.
    """
    rng = torch.Generator().manual_seed(0)
    people, cameras, directions = (
        torch.randn(*shape, generator=rng)
        for shape in ((rows // per_person, 48), (6, 48), (48, width))
    )
    identities = torch.randint(len(people), (rows,), generator=rng)
    views = torch.randint(len(cameras), (rows,), generator=rng)
    noise = (0.4 + 0.8 * torch.rand(rows, 1, generator=rng)) * torch.randn(rows, 48, generator=rng)
    features = (people[identities] + 0.3 * cameras[views] + noise) @ directions
    return F.normalize(features, out=features), identities, views

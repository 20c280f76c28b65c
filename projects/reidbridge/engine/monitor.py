"""Recording a run as it goes, and the check that the loss is still a number."""

import json
import math
import threading
from collections import Counter
from collections.abc import Mapping
from typing import Any

import torch
from fastreid.utils import comm
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter

from reidbridge.checkpoint.format import Progress
from reidbridge.checkpoint.run_folder import RUN_FOLDER_VERSION, RunFolder
from reidbridge.engine.divergence import diverged
from reidbridge.engine.hooks import DeferredStorage
from reidbridge.files import write_bytes
from reidbridge.modeling.losses.base import STATISTIC

_STEPS_PER_RECORD = 20


class Monitor:
    """Reading a loss waits for the device, so losses are read some steps at a time."""

    def __init__(self, folder: RunFolder, progress: Progress, storage: DeferredStorage) -> None:
        self.path, self.progress, self.storage = folder.metrics, progress, storage
        self._pending: list[dict[str, Tensor]] = []
        self._rate = 0.0
        self._epoch_sums: dict[str, float] = {}
        self._epoch_steps: Counter[str] = Counter()
        self._events, self._writing = None, threading.Lock()
        if comm.is_main_process():
            # Whatever a killed run recorded after its last checkpoint is about to happen again.
            lines = self.path.read_bytes().splitlines(keepends=True) if self.path.exists() else []
            write_bytes(self.path, b"".join(_up_to_record(lines, progress.records)))
            self._events = SummaryWriter(str(folder.path), purge_step=progress.iteration + 1)

    def close(self) -> None:
        if self._events:
            self._events.close()

    def add_step(self, losses: dict[str, Tensor], rate: float) -> None:
        self._pending.append(losses)
        self._rate = rate
        self.storage.put_scalar("lr", rate, smoothing_hint=False)
        self.storage.put_later({name.removeprefix(STATISTIC): v for name, v in losses.items()})
        if self.progress.step % _STEPS_PER_RECORD == 0:
            self.read_losses()

    def read_losses(self) -> None:
        """Record the mean of the steps since the last reading."""
        steps, self._pending = self._pending, []
        means = {}
        for key in dict.fromkeys(key for step in steps for key in step):
            values = torch.stack([step[key] for step in steps if key in step])
            name = key.removeprefix(STATISTIC)
            means[name] = values.float().mean().item()
            if not math.isfinite(means[name]):
                raise diverged(f"{name}, by step {self.progress.iteration}, became NaN or infinite")
            self._epoch_sums[name] = self._epoch_sums.get(name, 0) + means[name] * len(values)
            self._epoch_steps[name] += len(values)
        if means:
            self._write({**means, "lr": self._rate})
        self.storage.catch_up()

    def end_epoch(self) -> dict[str, float]:
        """The epoch's mean losses."""
        self.read_losses()
        sums, self._epoch_sums = self._epoch_sums, {}
        return {name: total / self._epoch_steps.pop(name) for name, total in sums.items()}

    def record(self, values: Mapping[str, float]) -> None:
        """Values that belong to no single step, such as scores."""
        self.storage.put_scalars(**values, smoothing_hint=False)
        self._write(values)

    def record_pace(self, values: Mapping[str, float]) -> None:
        """From any thread. These lines follow the clock, so `progress` does not count them."""
        self._append(values)

    def _write(self, values: Mapping[str, float]) -> None:
        self.progress.records += 1
        self._append(values)

    def _append(self, values: Mapping[str, float]) -> None:
        if self._events is None:
            return
        progress = self.progress
        line: dict[str, Any] = {"iteration": progress.iteration, "site": progress.site, **values}
        with self._writing, self.path.open("a") as file:
            print(json.dumps(line | {"format_version": RUN_FOLDER_VERSION}), file=file)
            for name, value in values.items():
                self._events.add_scalar(name, value, progress.iteration)


def _up_to_record(lines: list[bytes], count: int) -> list[bytes]:
    counted = [at for at, line in enumerate(lines) if b'"peak_memory_gb"' not in line][:count]
    return lines[: counted[-1] + 1] if counted else []


def describe(values: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {value:.4g}" for name, value in values.items())

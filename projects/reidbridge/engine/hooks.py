"""Which of fast-reid's hooks can watch a run, and the storage that they read."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fastreid.engine import hooks
from fastreid.utils.events import EventStorage, JSONWriter
from torch import Tensor

from reidbridge.checkpoint.run_folder import RunFolder
from reidbridge.errors import UserError

# Each would fight the trainer over something that it does itself.
_REPLACED = {
    hooks.LRScheduler: "Set the schedule with the keys under SOLVER.",
    hooks.PeriodicCheckpointer: "Set SOLVER.CHECKPOINT_PERIOD and SOLVER.CHECKPOINTS_KEPT.",
    hooks.LayerFreeze: "Set MODEL.FREEZE_LAYERS and SOLVER.FREEZE_ITERS.",
    hooks.PreciseBN: "Leave it out: running statistics are kept by domain, and agreed every step.",
    hooks.SWA: "For a moving average, distil from a teacher with MODEL.TEACHER.MOMENTUM.",
}


def check_hooks(given: Iterable[hooks.HookBase | None], folder: RunFolder) -> None:
    for hook in given:
        for kind, remedy in _REPLACED.items():
            if isinstance(hook, kind):
                raise UserError(f"reidbridge's trainers cannot take {kind.__name__}. {remedy}")
        writers = hook._writers if isinstance(hook, hooks.PeriodicWriter) else []
        files = [Path(each._file_handle.name) for each in writers if isinstance(each, JSONWriter)]
        if folder.metrics.resolve() in map(Path.resolve, files):
            raise UserError(
                f"The trainer writes {folder.metrics} itself, and resumes by it. "
                "Give JSONWriter another file."
            )


class DeferredStorage(EventStorage):
    """Takes each step's losses as tensors, so that only a hook that reads them waits for a GPU."""

    _iter: int

    def __init__(self, start_iter: int) -> None:
        super().__init__(start_iter)
        self._waiting: list[tuple[int, dict[str, Tensor]]] = []

    def put_later(self, values: dict[str, Tensor]) -> None:
        self._waiting.append((self.iter, values))

    def catch_up(self) -> None:
        now = self._iter
        for step, values in self._waiting:
            self._iter = step
            self.put_scalars(**values)
        self._iter, self._waiting = now, []

    def history(self, name: str) -> Any:
        self.catch_up()
        return super().history(name)

    def histories(self) -> Any:
        self.catch_up()
        return super().histories()

    def latest(self) -> Any:
        self.catch_up()
        return super().latest()

    def latest_with_smoothing_hint(self, window_size: int = 20) -> Any:
        self.catch_up()
        return super().latest_with_smoothing_hint(window_size)

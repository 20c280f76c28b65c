"""Which of fast-reid's hooks can watch a run."""

from collections.abc import Iterable
from pathlib import Path

from fastreid.engine import hooks
from fastreid.utils.events import JSONWriter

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

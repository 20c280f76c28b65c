"""What a run writes to its folder, from the main rank."""

from typing import Any

from reidbridge.checkpoint.format import Checkpoint
from reidbridge.checkpoint.run_folder import RunFolder, write_record
from reidbridge.checkpoint.sharing import shareable
from reidbridge.distributed import on_main


def save_periodic(folder: RunFolder, checkpoint: Checkpoint) -> None:
    iteration = checkpoint.progress.iteration
    on_main(lambda: checkpoint.save(folder.checkpoint(iteration)))
    on_main(lambda: folder.keep_newest(checkpoint.cfg.SOLVER.CHECKPOINTS_KEPT, iteration))


def save_final(folder: RunFolder, checkpoint: Checkpoint) -> None:
    """What a later run needs of this one, and the file to pass on."""
    on_main(lambda: checkpoint.save(folder.state))
    on_main(lambda: shareable(checkpoint).save(folder.final))


def save_results(folder: RunFolder, results: dict[str, Any]) -> None:
    on_main(lambda: write_record(folder.results, results))

"""Whether a run may start, or go on, in its folder."""

import logging
from collections.abc import Sequence
from pathlib import Path

from reidbridge.checkpoint.format import Checkpoint
from reidbridge.checkpoint.run_folder import RunFolder
from reidbridge.checkpoint.weights import as_trained, with_conventions_of
from reidbridge.config import CfgNode, differences
from reidbridge.errors import UserError, some
from reidbridge.modeling.weights.files import read_weight_file

logger = logging.getLogger(__name__)

# Keys of MODEL that say where it runs or what it started from, not what it is.
INCIDENTAL_KEYS = (
    "MODEL.DEVICE",
    "MODEL.COMPILE",
    "MODEL.WEIGHTS",
    "MODEL.GUIDE",
    "MODEL.BACKBONE.PRETRAIN",
)
_FIXED_KEYS = (
    "MODEL.",
    "INPUT.",
    "DATASETS.COMBINEALL",
    "DATASETS.HELD_OUT",
    "DATASETS.MAX_IDENTITIES",
    "SEED",
    "TRAINER",
    "CLUSTER.ORACLE",
    "SOLVER.EMA",
    "SOLVER.IMS_PER_BATCH",
    "SOLVER.ITERS_PER_EPOCH",
    "SOLVER.OPT",
)
_TRAINING_KEYS = (
    "SOLVER.",
    "CLUSTER.",
    "CUSTOM.",
    "DATALOADER.NUM_INSTANCE",
    "DATALOADER.SAMPLER_TRAIN",
)
_SAVING_KEYS = "SOLVER.CHECKPOINT"


def checkpoint_to_resume(folder: RunFolder, cfg: CfgNode, resume: bool) -> Checkpoint | None:
    """The newest intact checkpoint, or None when the folder holds no run yet."""
    files = folder.checkpoints()
    if not files:
        if folder.has_trained:
            raise UserError(
                f"{folder.path} holds the results of a run whose checkpoints are gone.\n"
                "Put them back and pass --resume, or choose another OUTPUT_DIR."
            )
        return None
    if not resume:
        raise UserError(
            f"{folder.path} already holds a run ({files[0].name}).\n"
            "Pass --resume to continue it, or choose another OUTPUT_DIR."
        )
    newest = first_intact(files)
    return _ending_of(newest, folder, cfg) or newest


def _ending_of(last: Checkpoint, folder: RunFolder, cfg: CfgNode) -> Checkpoint | None:
    """The finished model, if `cfg` asks for nothing more.

    Ending the site again could round differently, and its galleries would then be refused.
    """
    files = folder.finished_checkpoints()
    if not (files and last.progress.within_site):
        return None
    try:
        ended = Checkpoint.load(files[0])
    except UserError:
        return None
    cfg = with_conventions_of(as_trained(cfg, ended.cfg), ended.cfg)
    changed = differences(ended.cfg, cfg, [""], (*INCIDENTAL_KEYS, "OUTPUT_DIR"))
    same_step = ended.progress.iteration == last.progress.iteration
    return ended if ended.resumable and same_step and not changed else None


def first_intact(files: Sequence[Path]) -> Checkpoint:
    """The first of a run's checkpoints that can be read, if a run can go on from it."""
    try:
        content = read_weight_file(files[0])
    except UserError:
        if len(files) == 1:
            raise
        logger.warning("%s is damaged, so %s is tried.", files[0], files[1].name)
        return first_intact(files[1:])
    saved = Checkpoint.require(content, files[0])
    if not saved.resumable:
        folder = RunFolder(files[0].parent)
        raise UserError(
            f"{files[0]} holds the model alone, and no intact checkpoint beside it holds the run.\n"
            f"Put {folder.state.name} back, or start a new run from this model with MODEL.WEIGHTS."
        )
    logger.info("Going on from %s.", files[0])
    return saved


def check_same_run(
    old: CfgNode, new: CfgNode, also_fixed: Sequence[str] = (), free: Sequence[str] = ()
) -> None:
    """Refuse another model or seed. Entries may move, since the data is known by its content."""
    changed = differences(old, new, (*_FIXED_KEYS, *also_fixed), (*INCIDENTAL_KEYS, *free))
    for key in ("NAMES", "TARGETS"):
        if len(old.DATASETS[key]) != len(new.DATASETS[key]):
            changed += differences(old, new, [f"DATASETS.{key}"])
    if bool(old.MODEL.GUIDE) != bool(new.MODEL.GUIDE):
        changed += differences(old, new, ["MODEL.GUIDE"])
    if changed:
        folder = RunFolder(new.OUTPUT_DIR)
        raise UserError(
            f"Cannot --resume {folder.path} with another model or other data: {some(changed, 3)}.\n"
            f"Resume with --config-file {folder.config}, or choose another OUTPUT_DIR."
        )


def check_changes_apply(
    saved: Checkpoint, cfg: CfgNode, epochs: Sequence[int], free: Sequence[str] = ()
) -> None:
    """Refuse a config that would claim training which does not take place.

    `epochs` holds the length of each site that is not finished, and `free` the further keys that
    may change.
    """
    progress = saved.progress
    changed = differences(saved.cfg, cfg, (*_TRAINING_KEYS, *free), [_SAVING_KEYS])
    if not epochs:
        if changed := changed + differences(saved.cfg, cfg, ("TEST.", "DATASETS.TESTS")):
            raise UserError(
                f"{some(changed, 3)}, but only the final checkpoint is left of this run, and it "
                "holds no optimiser.\nTrain on in another OUTPUT_DIR with MODEL.WEIGHTS, or score "
                "the model with --eval-only."
            )
    elif (progress.epoch, progress.step) > (epochs[0], 0):
        begun = progress.epoch + bool(progress.step)
        raise UserError(
            f"SOLVER.MAX_EPOCH is {epochs[0]}, and this run has reached epoch {begun}.\n"
            f"Set it to {begun} or more, or start afresh in another OUTPUT_DIR."
        )
    elif epochs == [progress.epoch] and (
        idle := differences(saved.cfg, cfg, _TRAINING_KEYS, [_SAVING_KEYS, "SOLVER.MAX_EPOCH"])
    ):
        raise UserError(
            f"{some(idle, 3)}, but no step is left to take.\n"
            "Raise SOLVER.MAX_EPOCH too, or start afresh in another OUTPUT_DIR."
        )
    for change in changed:
        logger.warning("%s, from step %d on.", change, progress.iteration + 1)

"""Whether a run may start, or go on, in its folder."""

import logging

from reidbridge.config import CfgNode, differences
from reidbridge.distributed import on_main
from reidbridge.engine.checkpoint import Checkpoint
from reidbridge.engine.run_folder import RunFolder
from reidbridge.errors import UserError, some

logger = logging.getLogger(__name__)

# Keys of MODEL that say where it runs or what it started from, not what it is.
INCIDENTAL_KEYS = ("MODEL.DEVICE", "MODEL.COMPILE", "MODEL.WEIGHTS", "MODEL.BACKBONE.PRETRAIN")
_FIXED_KEYS = (
    "MODEL.",
    "INPUT.",
    "DATASETS.",
    "KRC.",
    "SEED",
    "TRAINER",
    "CLUSTER.ORACLE",
    "SOLVER.IMS_PER_BATCH",
    "SOLVER.ITERS_PER_EPOCH",
    "SOLVER.OPT",
)
_FREE_KEYS = (*INCIDENTAL_KEYS, "DATASETS.TESTS", "KRC.PER_SITE", "KRC.MEMORY_GATE")


def checkpoint_to_resume(folder: RunFolder, cfg: CfgNode, resume: bool) -> Checkpoint | None:
    """None when the folder holds no run yet."""
    latest = on_main(folder.latest)
    if latest is None:
        return None
    if not resume:
        raise UserError(
            f"{folder.path} already holds a run ({latest.name}).\n"
            "Pass --resume to continue it, or choose another OUTPUT_DIR."
        )
    saved = Checkpoint.load(latest)
    if changed := differences(saved.cfg, cfg, _FIXED_KEYS, _FREE_KEYS):
        raise UserError(
            f"Cannot --resume {folder.path} with another model or other data: {some(changed, 3)}.\n"
            f"Resume with --config-file {folder.config}, or choose another OUTPUT_DIR."
        )
    logger.info("Resuming from %s.", latest)
    for change in differences(saved.cfg, cfg, ("SOLVER.", "CLUSTER.", "KRC.PER_SITE")):
        logger.warning("%s.", change)
    return saved

"""MODEL.WEIGHTS, as a starting point or to be scored."""

import logging
from pathlib import Path
from typing import Any

from reidbridge.config import CfgNode, differences, with_overrides
from reidbridge.engine.checkpoint import Checkpoint
from reidbridge.errors import UserError, some
from reidbridge.modeling.paired import member_state
from reidbridge.modeling.weight_files import read_weight_file, tensors_in

logger = logging.getLogger(__name__)

# These change the embeddings without changing any tensor's shape.
_UNSEEN_IN_SHAPES = (
    "MODEL.BACKBONE.LAST_STRIDE",
    "MODEL.BACKBONE.STEM_POOL",
    "MODEL.HEADS.POOL_LAYER",
    "MODEL.PIXEL_",
)


def without_pretraining(cfg: CfgNode) -> CfgNode:
    """For a model whose weights will be loaded anyway, so that nothing is downloaded."""
    return with_overrides(cfg, ["MODEL.BACKBONE.PRETRAIN", False])


def load_configured_weights(model: Any, cfg: CfgNode, for_scoring: bool) -> Checkpoint | None:
    """Returns the checkpoint, if reidbridge wrote it."""
    path = Path(cfg.MODEL.WEIGHTS).expanduser()
    content = read_weight_file(path)
    state = tensors_in(content)
    model.load_weights(state, path)
    logger.info("Loaded %s.", path)

    if ours := Checkpoint.parse(content, path):
        changed = differences(ours.cfg, cfg, _UNSEEN_IN_SHAPES)
        if member_state(state, "memory") and len(model.members) == 1:
            changed.append("it is a pair of models, of which this config holds the working one")
        if changed and for_scoring:
            raise UserError(
                f"{path} was trained with another config: {some(changed, 3)}.\n"
                "Leave out --config-file to score it with its own."
            )
        if changed:
            logger.warning("%s was trained with another config: %s.", path, some(changed, 3))
    else:
        pool = "torchvision" if any(name.startswith("conv.") for name in state) else "fastreid"
        if pool != cfg.MODEL.BACKBONE.STEM_POOL:
            logger.warning("Weights of this form usually need MODEL.BACKBONE.STEM_POOL %s.", pool)
    return ours

"""MODEL.WEIGHTS, as a starting point or to be scored."""

import logging
from pathlib import Path

from reidbridge.checkpoint.format import Checkpoint
from reidbridge.config import CfgNode, chosen, differences, with_overrides
from reidbridge.config.choices import leaves
from reidbridge.config.methods import methods
from reidbridge.config.rules import under
from reidbridge.errors import UserError, some
from reidbridge.modeling.interface import ReIDModel
from reidbridge.modeling.weights.files import member_state, read_weight_file, tensors_in
from reidbridge.modeling.weights.foreign import stem_pool_of

logger = logging.getLogger(__name__)

_STEM_POOL = "MODEL.BACKBONE.STEM_POOL"
_CONVENTIONS = (
    *under("MODEL", "BN.RUNNING HEADS.NECK_BIAS HEADS.NEW_CLASSES LOSSES.XBM.WRAP"),
    *under("INPUT.REA", "BOXES VALUE"),
    *under("SOLVER", "AMP.ENABLED WARMUP_METHOD"),
)
# These change the embeddings without changing any tensor's shape.
_UNSEEN_IN_SHAPES = (
    "MODEL.BACKBONE.LAST_STRIDE",
    _STEM_POOL,
    "MODEL.HEADS.POOL_LAYER",
    "MODEL.PIXEL_",
)


def without_pretraining(cfg: CfgNode) -> CfgNode:
    """For a model whose weights will be loaded anyway, so that nothing is downloaded."""
    return with_overrides(cfg, ["MODEL.BACKBONE.PRETRAIN", False])


def as_trained(cfg: CfgNode, own: CfgNode) -> CfgNode:
    """The config for weights whose `own` config had another version or stem pool."""
    cfg = with_overrides(cfg, ["VERSION", own.VERSION])
    return _with_stem_pool(cfg, own.MODEL.BACKBONE.STEM_POOL)


def with_conventions_of(cfg: CfgNode, begun: CfgNode) -> CfgNode:
    """A run of config version 1 keeps what the papers' configs now set as their authors do."""
    stored = dict(leaves(begun)) if begun.VERSION == 1 else {}
    conventions = [*_CONVENTIONS, *(key for method in methods() for key in method.conventions)]
    keys = [key for key in conventions if key in stored and key not in chosen(cfg)]
    return with_overrides(cfg, [word for key in keys for word in (key, stored[key])])


def _with_stem_pool(cfg: CfgNode, needed: str) -> CfgNode:
    """The config for weights that were trained behind the pool `needed`, unless the user chose."""
    if needed == cfg.MODEL.BACKBONE.STEM_POOL or _STEM_POOL in chosen(cfg):
        return cfg
    logger.info("Using %s %s, as the weights were trained with.", _STEM_POOL, needed)
    return with_overrides(cfg, [_STEM_POOL, needed])


class Weights:
    """A re-ID checkpoint of reidbridge's or of another program's."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        content = read_weight_file(self.path)
        self.state, self.ours = tensors_in(content), Checkpoint.parse(content, self.path)

    @property
    def stem_pool(self) -> str:
        return self.ours.cfg.MODEL.BACKBONE.STEM_POOL if self.ours else stem_pool_of(self.state)

    def fitting(self, cfg: CfgNode) -> CfgNode:
        """The config with what these weights bring along."""
        return as_trained(cfg, self.ours.cfg) if self.ours else _with_stem_pool(cfg, self.stem_pool)

    def is_pair_unlike(self, model: ReIDModel) -> bool:
        """Whether these are two networks, which `model` would not use as they were meant."""
        return bool(
            self.ours and self.ours.kind != model.kind and member_state(self.state, "memory")
        )

    def load_into(self, model: ReIDModel, cfg: CfgNode, for_scoring: bool) -> None:
        model.load_weights(self.state, self.path)
        logger.info("Loaded %s.", self.path)
        if not self.ours:
            if self.stem_pool != cfg.MODEL.BACKBONE.STEM_POOL:
                logger.warning(
                    "Weights of this form usually need %s %s.", _STEM_POOL, self.stem_pool
                )
            return
        changed = differences(self.ours.cfg, cfg, _UNSEEN_IN_SHAPES)
        if self.is_pair_unlike(model):
            changed.append("it is a pair of models, which this config does not build")
        if changed and for_scoring:
            raise UserError(
                f"{self.path} was trained with another config: {some(changed, 3)}.\n"
                "Leave out --config-file to score it with its own."
            )
        if changed:
            logger.warning("%s was trained with another config: %s.", self.path, some(changed, 3))

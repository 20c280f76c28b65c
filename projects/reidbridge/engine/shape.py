"""An input size of the crops' own shape. The shipped sizes are for people, who are narrow."""

import logging

import numpy as np

from reidbridge.config import CfgNode, chosen, with_overrides
from reidbridge.data.crops import thinned
from reidbridge.data.images import load_image
from reidbridge.data.pool import Pool

logger = logging.getLogger(__name__)

_SIZES = ("INPUT.SIZE_TRAIN", "INPUT.SIZE_TEST")
_MOST_SQUEEZED = 1.8
_PATCH = 16  # pixels


def shaped_for(cfg: CfgNode, pool: Pool) -> CfgNode:
    """With about as many pixels in the shape of the median crop, if that is far wider."""
    sizes = np.array([load_image(path).size for path in thinned(pool.paths, 32)])
    aspect, (height, width) = np.median(sizes[:, 0] / sizes[:, 1]), cfg.INPUT.SIZE_TRAIN
    if aspect <= _MOST_SQUEEZED * width / height or _is_set(cfg):
        return cfg
    size = [_PATCH * max(1, round((height * width * aspect**n) ** 0.5 / _PATCH)) for n in (-1, 1)]
    if size == [height, width]:
        return cfg
    logger.info("The crops are wider than people, so the input is %d×%d.", *size)
    return with_overrides(cfg, [word for key in _SIZES for word in (key, size)])


def shaped_as(cfg: CfgNode, trained: CfgNode) -> CfgNode:
    """With the size of a model that took its crops' shape."""
    (height, width), own = cfg.INPUT.SIZE_TRAIN, trained.INPUT
    if own.SIZE_TRAIN[1] / own.SIZE_TRAIN[0] <= width / height or _is_set(cfg):
        return cfg
    return with_overrides(cfg, [_SIZES[0], own.SIZE_TRAIN, _SIZES[1], own.SIZE_TEST])


def _is_set(cfg: CfgNode) -> bool:
    return bool(chosen(cfg) & {*_SIZES}) or cfg.INPUT.CROP.ENABLED

"""KRC.PER_SITE: the keys that differ from site to site."""

import logging
from collections.abc import Sequence
from typing import Any

from reidbridge.config import CfgNode, with_overrides
from reidbridge.errors import UserError, some

logger = logging.getLogger(__name__)

_PER_SITE_KEYS = (
    "SOLVER.",
    "CLUSTER.",
    "TEST.EVAL_PERIOD",
    "DATASETS.MAX_IDENTITIES",
    "KRC.MEMORY_LR_FACTOR",
    "KRC.SITE_TEST",
    "KRC.EXEMPLARS.IDENTITIES",
    "KRC.EXEMPLARS.SELECTOR",
)
_WHOLE_RUN_KEYS = ("SOLVER.IMS_PER_BATCH", "SOLVER.AMP", "SOLVER.CHECKPOINTS_KEPT")


def site_configs(cfg: CfgNode, names: Sequence[str]) -> list[CfgNode]:
    """The config at each of a stream's sites."""
    overrides: list[list[Any]] = [[] for _ in names]
    for rule in cfg.KRC.PER_SITE:
        if not isinstance(rule, list | tuple) or len(rule) < 3 or len(rule) % 2 == 0:
            raise UserError(f"KRC.PER_SITE holds lists [SITE, KEY, VALUE, ...], not {rule!r}.")
        site, *pairs = rule
        for key in map(str, pairs[::2]):
            if not key.startswith(_PER_SITE_KEYS) or key.startswith(_WHOLE_RUN_KEYS):
                raise UserError(
                    f"KRC.PER_SITE: {key} is the same at every site. See docs/reference.md."
                )
        matches = [at for at, name in enumerate(names) if site in (name, at + 1)]
        if not matches:
            logger.warning("KRC.PER_SITE names %r, which is not among %s.", site, some(names))
        for at in matches:
            overrides[at] += pairs
    return [with_overrides(cfg, pairs) for pairs in overrides]

"""The order of a stream's sites, the config at each, and the run that it may continue."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from reidbridge.config import CfgNode, differences, with_overrides
from reidbridge.data.catalog import Entry
from reidbridge.data.crops import MissingSplit
from reidbridge.data.inspection import ScoringSet, read_scoring_set
from reidbridge.engine.checkpoint import Checkpoint
from reidbridge.engine.resuming import INCIDENTAL_KEYS
from reidbridge.engine.run_folder import RunFolder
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
_NETWORK_KEYS = (
    "TRAINER",
    "MODEL.META_ARCHITECTURE",
    "MODEL.BACKBONE.",
    "MODEL.HEADS.",
    "MODEL.PIXEL_",
    "MODEL.IDM.STAGE",
    "MODEL.IDM.MIXER",
    "MODEL.IDM.REDUCTION",
    "INPUT.SIZE_",
)


class Stop(NamedTuple):
    """A site as the config names it, before its data is read."""

    number: int
    name: str
    unlabelled: bool
    cfg: CfgNode


def itinerary(cfg: CfgNode, inherited: Sequence[str]) -> list[Stop]:
    """DATASETS.NAMES and then TARGETS, after the sites `inherited` from KRC.FROM_RUN."""
    listed = [*cfg.DATASETS.NAMES, *cfg.DATASETS.TARGETS]
    everything = [*inherited, *listed]
    if repeated := [name for at, name in enumerate(everything) if name in everything[:at]]:
        raise repeated_site(repeated[0], repeated[0])
    overrides = _per_site(cfg.KRC.PER_SITE, everything)
    return [
        Stop(number, name, name in cfg.DATASETS.TARGETS, with_overrides(cfg, overrides[number]))
        for number, name in enumerate(listed, start=len(inherited))
    ]


def repeated_site(name: str, earlier: str) -> UserError:
    twice = "is repeated" if name == earlier else f"repeats the images of {earlier}"
    return UserError(
        f"The site {name} {twice}; its people would count as new ones.\n"
        "List each site once. With KRC.FROM_RUN, list the new sites only."
    )


def _per_site(rules: list[Any], names: list[str]) -> list[list[Any]]:
    overrides: list[list[Any]] = [[] for _ in names]
    for rule in rules:
        if not isinstance(rule, list | tuple) or len(rule) < 3 or len(rule) % 2 == 0:
            raise UserError(f"KRC.PER_SITE holds lists [SITE, KEY, VALUE, ...], not {rule!r}.")
        site, *pairs = rule
        for key in map(str, pairs[::2]):
            if not key.startswith(_PER_SITE_KEYS) or key.startswith(_WHOLE_RUN_KEYS):
                raise UserError(
                    f"KRC.PER_SITE: {key} is the same at every site. See docs/config.md."
                )
        matches = [at for at, name in enumerate(names) if site in (name, at + 1)]
        if not matches:
            logger.warning("KRC.PER_SITE names %r, which is not among %s.", site, some(names))
        for at in matches:
            overrides[at] += pairs
    return overrides


def own_test(stop: Stop) -> ScoringSet | None:
    """The test set of a site, if it has one."""
    if stop.cfg.KRC.SITE_TEST:
        return read_scoring_set(Entry(stop.cfg.KRC.SITE_TEST))
    try:
        entry = Entry(stop.name)
        return read_scoring_set(entry) if entry.is_split else None
    except MissingSplit:
        return None


def previous_folder(cfg: CfgNode) -> RunFolder:
    path = Path(cfg.KRC.FROM_RUN).expanduser()
    return RunFolder(path.parent if path.name == "model_final.pth" else path)


def previous_run(cfg: CfgNode) -> Checkpoint:
    """The final checkpoint of KRC.FROM_RUN, if this config can continue it."""
    folder = previous_folder(cfg)
    if not folder.final.is_file():
        raise UserError(
            f"KRC.FROM_RUN: there is no {folder.final}.\n"
            "Name the OUTPUT_DIR of a finished run; finish a stopped one with --resume first."
        )
    saved = Checkpoint.load(folder.final)
    if changed := differences(saved.cfg, cfg, _NETWORK_KEYS, INCIDENTAL_KEYS):
        raise UserError(
            f"KRC.FROM_RUN: {folder.path} does not fit this config: {some(changed, 3)}.\n"
            "Use that run's config, or start a new stream from its weights with MODEL.WEIGHTS."
        )
    if cfg.KRC.REFERENCE == "exemplars" and not saved.progress.exemplars:
        raise UserError(
            f"KRC.FROM_RUN: {folder.path} kept no exemplars. "
            f"Set KRC.REFERENCE {saved.cfg.KRC.REFERENCE}."
        )
    saved.progress.records = 0
    return saved

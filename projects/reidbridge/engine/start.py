"""Everything that is settled and checked before a run writes its first file."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import torch

from reidbridge.checkpoint.format import Checkpoint, Progress
from reidbridge.checkpoint.resuming import checkpoint_to_resume
from reidbridge.checkpoint.run_folder import RunFolder
from reidbridge.checkpoint.weights import (
    Weights,
    as_trained,
    with_conventions_of,
    without_pretraining,
)
from reidbridge.clustering.labeller import build_labeller
from reidbridge.config import CfgNode, chosen, refuse_idle_keys, with_overrides
from reidbridge.data.readers.catalog import Entry, naming_all_missing
from reidbridge.distributed import on_main
from reidbridge.engine.plan import Plan
from reidbridge.engine.shape import shaped_as, shaped_for
from reidbridge.engine.sites import Site, SiteReader
from reidbridge.modeling.interface import ReIDModel

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Start:
    """Where a run begins: at a checkpoint, at MODEL.WEIGHTS, or at neither."""

    plan: Plan
    sites: list[Site]  # those still to be finished
    saved: Checkpoint | None
    weights: Weights | None

    @classmethod
    def find(cls, cfg: CfgNode, trainer: type, plan_type: type[Plan], resume: bool) -> "Start":
        folder = RunFolder(cfg.OUTPUT_DIR)
        resumed = checkpoint_to_resume(folder, cfg, resume)
        saved = resumed or plan_type.starting_point(cfg)
        weights = Weights(cfg.MODEL.WEIGHTS) if cfg.MODEL.WEIGHTS and not saved else None
        if saved:
            cfg = shaped_as(with_conventions_of(as_trained(cfg, saved.cfg), saved.cfg), saved.cfg)
        elif weights:
            cfg = weights.fitting(shaped_as(cfg, weights.ours.cfg) if weights.ours else cfg)
        cfg = _without_source_norms(cfg)
        on_main(lambda: folder.check_writable(cfg))

        progress = saved.progress if saved else Progress()
        plan = plan_type(cfg, progress)
        if saved and not resumed:
            plan.check_continues(saved)
        plan.check_config()
        inherited = [record.name for record in progress.history if record.inherited]
        refuse_idle_keys(cfg, trainer, resumed.cfg if resumed else None, inherited)
        if resumed:
            plan.check_resume(resumed)
        with naming_all_missing(plan.data_wanted()):
            plan.read_tests()
            sites = plan.read_sites(SiteReader(progress, plan.tests.values()))
        is_own_data = not (saved or weights) and not Entry(plan.itinerary[0].entries[0]).registered
        if is_own_data and (shaped := shaped_for(cfg, sites[0].current)) is not cfg:
            return cls.find(shaped, trainer, plan_type, resume)
        for site in sites:
            build_labeller(site.cfg)
        return cls(plan, sites, saved, weights)

    def model(self, build: Callable[[CfgNode], ReIDModel]) -> ReIDModel:
        """With its starting weights, on the CPU."""
        group = self.plan.group_size
        if group not in (0, self.plan.cfg.MODEL.BN.GROUP_SIZE):
            logger.warning("BN groups hold %d images, so that they divide the batch.", group)
        cfg = with_overrides(self.plan.cfg, ["MODEL.BN.GROUP_SIZE", group])
        torch.manual_seed(cfg.SEED)
        model = build(without_pretraining(cfg) if self.saved or self.weights else cfg)
        if self.saved:
            self.saved.restore(model)
        elif self.weights:
            self.weights.load_into(model, cfg, for_scoring=False)
        return model


def _without_source_norms(cfg: CfgNode) -> CfgNode:
    """A recipe that expects a source also trains without one, on a single domain."""
    key, data = "MODEL.BN.PER_DOMAIN", cfg.DATASETS
    if data.NAMES or not data.TARGETS or not cfg.MODEL.BN.PER_DOMAIN or key in chosen(cfg):
        return cfg
    logger.warning("DATASETS.NAMES is empty, so there is no source. configs/USL/ is made for that.")
    return with_overrides(cfg, [key, False])

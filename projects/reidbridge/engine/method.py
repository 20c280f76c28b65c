"""What a method decides at each site, and what it may use for that. `SiteTrainer` adds the loop."""

from collections.abc import Generator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from reidbridge.checkpoint.format import Progress, SiteRecord
from reidbridge.checkpoint.run_folder import RunFolder
from reidbridge.config import CfgNode
from reidbridge.data.batches import Half, Purpose, epoch_batches, generator, sampled_half
from reidbridge.data.loader import ImageLoader
from reidbridge.data.pool import Pool
from reidbridge.deploy.network import with_guide
from reidbridge.device import choose_device, reduced_precision
from reidbridge.engine.guide import Guide
from reidbridge.engine.judging import judge_site
from reidbridge.engine.monitor import Monitor
from reidbridge.engine.plan import Plan
from reidbridge.engine.relabelling import relabel
from reidbridge.engine.sites import Site
from reidbridge.evaluation.evaluator import Evaluator, protocol
from reidbridge.evaluation.extraction import Extractor
from reidbridge.evaluation.scoring import Scores
from reidbridge.modeling.baseline import PairedBaseline
from reidbridge.modeling.interface import ReIDModel
from reidbridge.modeling.teacher import build_model
from reidbridge.modeling.weights.files import State


class Method:
    """A method of your own overrides `plan_type`, or any from `build_model` to `finish_site`.

    Every rank calls them. What must survive --resume belongs in the model's buffers or in a site's
    record.

    Args:
        cfg: the run's config.
    """

    plan_type: type[Plan] = Plan

    # From the start of `train` on.
    plan: Plan
    model: ReIDModel
    monitor: Monitor

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        self.cfg, self.folder = cfg, RunFolder(cfg.OUTPUT_DIR)
        self.device = choose_device(cfg.MODEL.DEVICE)
        self.loader = ImageLoader.from_config(cfg, self.device)
        self.guide: Guide | None = None
        self.joined: State | None = None  # the guide, as the last finished site deploys it

    def build_model(self, cfg: CfgNode) -> ReIDModel:
        """The model on the CPU. Its starting weights are loaded afterwards.

        Args:
            cfg: the run's config, with the keys that the trainer settles itself filled in.
        """
        return build_model(cfg)

    def start_site(self, site: Site) -> None:
        """Make room for the site's classes, label it, and take a teacher if it `is_taught`.

        Called once for each site, before the optimiser is built, and not again on --resume.

        Args:
            site: the site that begins.
        """
        first_class, working = self.first_class(site), self.model.working
        images = len(site.current) + len(self.reference(site) or ())
        working.start_site(
            first_class, first_class + site.capacity, images, self.cfg.SOLVER.IMS_PER_BATCH
        )
        if site.source and not site.number:
            labels = torch.from_numpy(site.source.labels)
            working.heads.write_centroids(F.normalize(self.embed(working, site.source)), labels)
        relabel(self, site)
        if self.is_taught(site):
            self.model.remember()

    def is_taught(self, site: Site) -> bool:
        """Whether loss heads that need a teacher get one: the model as it enters the site.

        Args:
            site: the site that begins.
        """
        return True

    def reference(self, site: Site) -> Pool | None:
        """The labelled images of the reference half, or None for batches of one half.

        Args:
            site: the site that the run is in. Labels are classifier rows before its own.
        """
        return site.source

    def reference_half(self, site: Site, pool: Pool, rng: np.random.Generator) -> Half:
        """How an epoch draws from them.

        Args:
            site: the site that the run is in.
            pool: what `reference` gave.
            rng: the only source of randomness that keeps --resume exact.
        """
        labels = np.where(np.isin(pool.labels, self.progress.erased), -1, pool.labels)
        return sampled_half(site.cfg, pool, labels, self.plan.half_size, rng)

    def finish_site(self, site: Site) -> SiteRecord:
        """Score the model, and return what the run will remember of the site.

        Args:
            site: the site whose last epoch has ended.
        """
        earlier, self.joined = self.joined, None
        if self.guide and self.cfg.MODEL.JOIN_GUIDE:
            self.joined = self.guide.fitted(site.current, self.labels, earlier)
        tests = self.plan.tests_due()
        record = SiteRecord(
            site.name,
            scores=self.evaluate(),
            protocols={test.name: protocol(test, self.cfg.TEST) for test in tests},
            clustering=self.progress.clustering,
            epochs=self.progress.epoch,
            pictures=site.current.pictures,
        )
        if self.guide:
            record.guide_scores = Evaluator(self.cfg, self.guide)(tests, "The guide's scores")
        pool = site.current
        rows = pool.labels + self.first_class(site) if pool.labelled else self.classes(site)
        record.crops = pool.listing(rows)
        judge_site(site, record, self.progress, self.evaluator(self.model, self.joined))
        self.plan.describe(site, record)
        return record

    # What a method and a hook may use.

    @property
    def extract(self) -> Extractor:
        return Extractor(self.cfg, self.loader)

    @property
    def progress(self) -> Progress:
        return self.plan.progress

    @property
    def labels(self) -> np.ndarray:
        """The true or pseudo-labels of the current site, from 0, with -1 for outliers."""
        assert self.progress.labels is not None
        return self.progress.labels.numpy()

    def first_class(self, site: Site) -> int:
        """The classifier row at which the site's own classes begin."""
        return site.source.classes if site.source else self.progress.classes

    def classes(self, site: Site) -> np.ndarray:
        """`labels` as rows of the classifier."""
        return np.where(self.labels < 0, -1, self.labels + self.first_class(site))

    def embed(self, network: PairedBaseline, pool: Pool) -> torch.Tensor:
        """[N, D], in the precision of training."""
        dtype = reduced_precision(self.device, self.cfg.SOLVER.AMP.ENABLED)
        return self.extract(network, pool.paths, dtype=dtype)

    def evaluate(self) -> dict[str, Scores]:
        """Score the model as it is, and record that."""
        scores = self.evaluator(self.model, self.joined)(self.plan.tests_due())
        if scores:
            self.monitor.record(
                {f"{name}/{key}": scores[name][key] for name in scores for key in ("mAP", "Rank-1")}
            )
        return scores

    def evaluator(self, model: ReIDModel, guide: State | None) -> Evaluator:
        """Of a model as it is deployed, with any guide that is joined to it."""
        embed = partial(self.extract, with_guide(model, guide), flip=self.cfg.TEST.FLIP.ENABLED)
        return Evaluator(self.cfg, embed, self.folder)

    def batches(self, site: Site, steps: range) -> Generator[dict[str, Any], None, None]:
        """This rank's, for those steps of the epoch that the run is in."""
        first_class, position = self.first_class(site), (site.number, self.progress.epoch)
        rows = self.classes(site)
        rng = generator(site.cfg, Purpose.CURRENT, *position)
        current = sampled_half(site.cfg, site.current, rows, self.plan.half_size, rng)
        turns = [[current]]
        if pool := self.reference(site):
            rng = generator(site.cfg, Purpose.REFERENCE, *position)
            turns = [[self.reference_half(site, pool, rng), current]]
            turns += [[current, current]] * (self.plan.reference_period - 1)
        shared: dict[str, Any] = {"first_class": first_class, "classes": int(rows.max()) + 1}
        shared["guidance"] = self.guide and self.guide.distilled(site, self.progress.epoch)
        with closing(epoch_batches(site.cfg, self.loader, turns, *position, steps)) as batches:
            for batch in batches:
                yield batch | shared | {"taught": batch["reference"] or not pool}

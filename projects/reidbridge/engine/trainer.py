"""The training loop: sites, epochs and steps, resumable at any of them."""

import logging
from collections.abc import Generator
from contextlib import closing
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from fastreid.engine.train_loop import TrainerBase
from fastreid.utils import comm
from fastreid.utils.events import EventStorage
from tqdm import tqdm

from reidbridge.config import CfgNode, refuse_idle_keys, with_overrides
from reidbridge.data.loader import ImageLoader
from reidbridge.data.pool import Pool
from reidbridge.device import choose_device, reduced_precision
from reidbridge.distributed import on_main
from reidbridge.engine import labelling
from reidbridge.evaluation import thumbnails
from reidbridge.data.batch_sizes import group_size
from reidbridge.data.batches import Half, Purpose, epoch_batches, generator, sampled_half
from reidbridge.checkpoint.format import Checkpoint, Progress, SiteRecord, without_loss_memories
from reidbridge.engine.divergence import check_sound
from reidbridge.evaluation.evaluator import Evaluator, protocol
from reidbridge.evaluation.extraction import Extractor
from reidbridge.engine.interrupts import Interrupted, StopRequests, handling_stop_signals
from reidbridge.logs import log_to_file
from reidbridge.engine.monitor import Monitor, describe
from reidbridge.engine.plan import Plan
from reidbridge.checkpoint.resuming import checkpoint_to_resume
from reidbridge.checkpoint.run_folder import RunFolder, write_record
from reidbridge.checkpoint.sharing import shareable
from reidbridge.engine.sites import Site, SiteReader
from reidbridge.engine.solver import learning_rate
from reidbridge.engine.step import TrainingStep
from reidbridge.checkpoint.weights import Weights, with_stem_pool, without_pretraining
from reidbridge.evaluation import Scores
from reidbridge.modeling import Labelling
from reidbridge.modeling import PairedBaseline
from reidbridge.modeling import build_model
from reidbridge.registry import TRAINER_REGISTRY

logger = logging.getLogger(__name__)


@TRAINER_REGISTRY.register()
class SiteTrainer(TrainerBase):
    """Trains on one site: DATASETS.TARGETS beside NAMES if there are targets, else NAMES alone.

    A trainer for several sites has another plan, and overrides the methods up to `finish_site`.
    """

    plan_type: type[Plan] = Plan

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        self.cfg, self.folder = cfg, RunFolder(cfg.OUTPUT_DIR)
        self.device = choose_device(cfg.MODEL.DEVICE)
        self.loader = ImageLoader.from_config(cfg, self.device)
        self.extract = Extractor(cfg, self.loader)
        self.stop_requests = StopRequests()

    # What a recipe decides.

    def build_model(self, cfg: CfgNode) -> Any:
        return build_model(cfg)

    def reference(self, site: Site) -> Pool | None:
        return site.source

    def reference_half(self, site: Site, pool: Pool, rng: np.random.Generator) -> Half:
        return sampled_half(site.cfg, pool, pool.labels, self.plan.half_size, rng)

    def first_class(self, site: Site) -> int:
        """The classifier row at which the site's own classes begin."""
        return site.source.classes if site.source else self.progress.classes

    def rate_factors(self, site: Site) -> dict[PairedBaseline, float]:
        """The networks that learn, each with its share of the learning rate."""
        return {self.model: 1.0}

    def start_site(self, site: Site) -> None:
        first_class, (model,) = self.first_class(site), self.model.members
        images = len(site.current) + len(self.reference(site) or ())
        model.start_site(
            first_class, first_class + site.capacity, images, self.cfg.SOLVER.IMS_PER_BATCH
        )
        if site.source and not site.number:
            labels = torch.from_numpy(site.source.labels)
            model.heads.write_centroids(F.normalize(self.embed(model, site.source)), labels)
        self.relabel(site)

    def finish_site(self, site: Site) -> SiteRecord:
        """The site's record in the history."""
        tests = self.plan.tests_due()
        record = SiteRecord(
            site.name,
            scores=self.evaluate(),
            protocols={test.name: protocol(test, self.cfg.TEST) for test in tests},
            clustering=self.progress.clustering,
            epochs=self.progress.epoch,
        )
        self.plan.describe(site, record)
        return record

    # What every recipe shares.

    def prepare(self, resume: bool = False) -> None:
        """Run every check, and build the model. Nothing is written yet."""
        on_main(lambda: self.folder.check_writable(self.cfg))
        resumed = checkpoint_to_resume(self.folder, resume)
        saved = resumed or self.plan_type.starting_point(self.cfg)
        weights = Weights(self.cfg.MODEL.WEIGHTS) if self.cfg.MODEL.WEIGHTS and not saved else None
        if saved:
            self.cfg = with_stem_pool(self.cfg, saved.cfg.MODEL.BACKBONE.STEM_POOL)
        elif weights:
            self.cfg = with_stem_pool(self.cfg, weights.stem_pool)
        self.progress, self._saved_solver = (
            (saved.progress, saved.solver) if saved else (Progress(), None)
        )
        inherited = [record.name for record in self.progress.history if record.inherited]
        refuse_idle_keys(self.cfg, type(self), resumed.cfg if resumed else None, inherited)
        self.plan = self.plan_type(self.cfg, self.progress)
        self.plan.check_config()
        if resumed:
            self.plan.check_resume(resumed)
        elif saved:
            self.plan.check_continues(saved)
        self.plan.read_tests()
        self.sites = self.plan.read_sites(SiteReader(self.progress, self.plan.tests.values()))
        for site in self.sites:
            labelling.build_clusterer(site)

        group = group_size(self.cfg, self.plan.half_size)
        if group != self.cfg.MODEL.BN.GROUP_SIZE:
            logger.warning("BN groups hold %d images, so that they divide the batch.", group)
        cfg = with_overrides(self.cfg, ["MODEL.BN.GROUP_SIZE", group])
        torch.manual_seed(cfg.SEED)
        self.model = self.build_model(without_pretraining(cfg) if saved or weights else cfg)
        if saved:
            saved.restore(self.model)
        elif weights:
            weights.load_into(self.model, cfg, for_scoring=False)
        self.model.to(self.device, memory_format=torch.channels_last).train()

    def train(self, resume: bool = False) -> dict[str, Any]:
        """Train to the end, and return what results.json holds."""
        with self.folder.claimed():
            self.prepare(resume)
            on_main(lambda: self.folder.write_config(self.cfg))
            on_main(self.folder.mark_unfinished)
            with (
                log_to_file(self.folder.log),
                closing(Monitor(self.folder, self.progress)) as self.monitor,
                EventStorage(self.progress.iteration) as self.storage,
                handling_stop_signals(self.stop_requests),
            ):
                self.iter = self.start_iter = self.progress.iteration
                self.before_train()
                for site in self.sites:
                    self._train_site(site)
                self.save_final()
                self._write_results()
                self.after_train()
                logger.info("Finished. The model is %s.", self.folder.final)
        return self.plan.results()

    def _train_site(self, site: Site) -> None:
        progress, options = self.progress, site.cfg.SOLVER
        logger.info("Site %d: %s", site.number + 1, site.name)
        if progress.labels is None:
            self.start_site(site)
        self.step = TrainingStep(site.cfg, self.model, self.rate_factors(site))
        if self._saved_solver:
            self.step.load_state_dict(self._saved_solver)
            self._saved_solver = None

        while progress.epoch < options.MAX_EPOCH:
            self._train_epoch(site)
            last = progress.epoch == options.MAX_EPOCH
            if last or _due(progress.epoch, options.CHECKPOINT_PERIOD):
                self.save(site)
            if not last and _due(progress.epoch, site.cfg.TEST.EVAL_PERIOD):
                self.evaluate()

        check_sound(self.model, self.extract, site.current)
        progress.history.append(self.finish_site(site))
        progress.classes = self.first_class(site) + int(self.labels.max()) + 1
        progress.site, progress.epoch = site.number + 1, 0
        progress.labels, progress.clustering = None, {}
        if site is not self.sites[-1]:  # the last epoch's checkpoint stays, for a longer MAX_EPOCH
            self.save(site)
            self._write_results()
            self._stop_if_asked(site)

    def _train_epoch(self, site: Site) -> None:
        progress, options = self.progress, site.cfg.SOLVER
        self.epoch = progress.epoch
        if progress.epoch and not progress.step and not site.current.labelled:
            self.relabel(site)
        self.before_epoch()
        steps = options.ITERS_PER_EPOCH or max(1, len(site.current) // self.plan.half_size)
        title = f"Epoch {progress.epoch + 1}/{options.MAX_EPOCH}"
        quiet = None if comm.is_main_process() else True
        with closing(self.batches(site, range(progress.step, steps))) as batches:
            for batch in tqdm(
                batches, title, steps, initial=progress.step, leave=False, disable=quiet
            ):
                self.before_step()
                rate = learning_rate(options, progress.epoch, progress.step, steps)
                losses = self.step(batch, rate, progress.epoch * steps + progress.step)
                progress.step += 1
                progress.iteration += 1
                self.monitor.add_step(losses, rate)
                self.after_step()
                self.iter = progress.iteration
                self._stop_if_asked(site)
        logger.info("%s  %s", title, describe(self.monitor.end_epoch()))
        progress.epoch, progress.step = progress.epoch + 1, 0
        self.after_epoch()

    def batches(self, site: Site, steps: range) -> Generator[dict[str, Any], None, None]:
        """The batches of the epoch that the run is in."""
        first_class, position = self.first_class(site), (site.number, self.progress.epoch)
        rows = np.where(self.labels < 0, -1, self.labels + first_class)
        rng = generator(site.cfg, Purpose.CURRENT, *position)
        halves = [sampled_half(site.cfg, site.current, rows, self.plan.half_size, rng)]
        if pool := self.reference(site):
            halves.insert(
                0,
                self.reference_half(site, pool, generator(site.cfg, Purpose.REFERENCE, *position)),
            )
        classes = {"first_class": first_class, "classes": int(rows.max()) + 1}
        with closing(epoch_batches(site.cfg, self.loader, halves, *position, steps)) as batches:
            yield from (batch | classes for batch in batches)

    @property
    def labels(self) -> np.ndarray:
        """The true or pseudo-labels of the current site, from 0."""
        assert self.progress.labels is not None
        return self.progress.labels.numpy()

    def embed(self, model: PairedBaseline, pool: Pool) -> torch.Tensor:
        dtype = reduced_precision(self.device, self.cfg.SOLVER.AMP.ENABLED)
        return self.extract(model, pool.paths, dtype=dtype)

    def relabel(self, site: Site) -> None:
        """Cluster the site unless it is labelled, and rewrite its rows of the classifier."""
        progress, pool, labels = self.progress, site.current, site.current.labels
        learners = list(self.rate_factors(site))
        embeddings = [self.embed(learner, pool) for learner in learners]
        if not pool.labelled:
            labels = labelling.cluster(site, torch.cat(embeddings, 1), progress.epoch)
            previous = None if progress.labels is None else self.labels
            progress.clustering = labelling.statistics(labels, pool.cameras, previous)
            self.monitor.record(progress.clustering)
            logger.info(
                "Clustered for epoch %d  %s", progress.epoch + 1, describe(progress.clustering)
            )
            if count := self.cfg.TEST.SAMPLES:
                on_main(
                    lambda: samples.write_samples(
                        self.folder.clusters,
                        {site.name: samples.sample_clusters(pool, labels, count)},
                    )
                )
        progress.labels = torch.from_numpy(labels)
        first_class = self.first_class(site)
        rows = torch.where(progress.labels < 0, -1, progress.labels + first_class).to(self.device)
        cameras = torch.from_numpy(pool.cameras).to(self.device)
        for learner, own in zip(learners, embeddings, strict=True):
            learner.relabel(Labelling(F.normalize(own), rows, cameras, first_class))

    def evaluate(self) -> dict[str, Scores]:
        scores = Evaluator(self.cfg, self.extract, self.folder)(self.model, self.plan.tests_due())
        if scores:
            self.monitor.record(
                {f"{name}/{key}": scores[name][key] for name in scores for key in ("mAP", "Rank-1")}
            )
        return scores

    def _stop_if_asked(self, site: Site) -> None:
        if number := self.stop_requests.agreed():
            self.save(site)
            raise Interrupted(number)

    def save(self, site: Site) -> None:
        self.monitor.read_losses()
        check_sound(self.model, self.extract, site.current)
        solver = None if self.progress.labels is None else self.step.state_dict()
        checkpoint = Checkpoint(self.model.state_dict(), self.cfg, self.progress, solver)
        iteration = self.progress.iteration
        on_main(lambda: checkpoint.save(self.folder.checkpoint(iteration)))
        on_main(lambda: self.folder.keep_newest(self.cfg.SOLVER.CHECKPOINTS_KEPT, iteration))

    def save_final(self) -> None:
        """What a later run needs of this one, and the file to pass on."""
        whole = Checkpoint(without_loss_memories(self.model), self.cfg, self.progress)
        on_main(lambda: whole.save(self.folder.state))
        on_main(lambda: shareable(whole).save(self.folder.final))

    def _write_results(self) -> None:
        on_main(lambda: write_record(self.folder.results, self.plan.results()))


def _due(epochs_done: int, period: int) -> bool:
    return period > 0 and epochs_done % period == 0

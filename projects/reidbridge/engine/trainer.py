"""The training loop: sites, epochs and steps, resumable at any of them."""

import logging
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from fastreid.engine.train_loop import HookBase, TrainerBase
from fastreid.utils import comm
from tqdm import tqdm

from reidbridge.checkpoint.format import Checkpoint, Progress, SiteRecord, without_loss_memories
from reidbridge.checkpoint.run_folder import RunFolder
from reidbridge.config import CfgNode
from reidbridge.data.batches import Half, Purpose, epoch_batches, generator, sampled_half
from reidbridge.data.loader import ImageLoader
from reidbridge.data.pool import Pool
from reidbridge.deploy.network import with_guide
from reidbridge.device import choose_device, reduced_precision
from reidbridge.distributed import held_on_main, on_main
from reidbridge.engine.divergence import check_sound
from reidbridge.engine.guide import Guide
from reidbridge.engine.hooks import DeferredStorage, check_hooks
from reidbridge.engine.interrupts import StopRequests, handling_stop_signals
from reidbridge.engine.judging import judge_site
from reidbridge.engine.monitor import Monitor, describe
from reidbridge.engine.pace import Pace
from reidbridge.engine.plan import Plan
from reidbridge.engine.relabelling import relabel
from reidbridge.engine.saving import save_final, save_periodic, save_results
from reidbridge.engine.sites import Site
from reidbridge.engine.solver import learning_rate
from reidbridge.engine.start import Start
from reidbridge.engine.step import TrainingStep
from reidbridge.errors import Interrupted
from reidbridge.evaluation.evaluator import Evaluator, protocol
from reidbridge.evaluation.extraction import Extractor
from reidbridge.evaluation.scoring import Scores
from reidbridge.logs import log_to_file
from reidbridge.modeling.baseline import PairedBaseline
from reidbridge.modeling.interface import ReIDModel
from reidbridge.modeling.teacher import build_model
from reidbridge.modeling.weights.files import State
from reidbridge.registry import TRAINER_REGISTRY

logger = logging.getLogger(__name__)


@TRAINER_REGISTRY.register()
class SiteTrainer(TrainerBase):
    """Trains at each site of its plan, which has one: TARGETS beside NAMES, or either alone.

    A method of your own overrides `plan_type`, or any of the methods from `build_model` to
    `finish_site`. Every rank calls them. What must survive --resume belongs in the model's
    buffers or in a site's record.

    Args:
        cfg: the run's config.
    """

    plan_type: type[Plan] = Plan

    # From the start of `train` on.
    plan: Plan
    sites: list[Site]  # those that were still to be finished
    model: ReIDModel
    monitor: Monitor
    pace: Pace
    step: TrainingStep  # of the site that the run is in

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        self.cfg, self.folder = cfg, RunFolder(cfg.OUTPUT_DIR)
        self.device = choose_device(cfg.MODEL.DEVICE)
        self.loader = ImageLoader.from_config(cfg, self.device)
        self.extract = Extractor(cfg, self.loader)
        self.stop_requests = StopRequests()
        self.guide: Guide | None = None
        self.joined: State | None = None  # the guide, as the last finished site deploys it

    # What a method decides.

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

    def register_hooks(self, hooks: Iterable[HookBase | None]) -> None:
        """fast-reid's hooks. For them, `iter` and `epoch` count on from site to site."""
        hooks = list(hooks)
        check_hooks(hooks, self.folder)
        super().register_hooks(hooks)

    # The loop.

    def train(self, resume: bool = False) -> dict[str, Any]:
        """Train to the end, and return what results.json holds."""
        with held_on_main(self.folder.claimed):
            start = Start.find(self.cfg, type(self), self.plan_type, resume)
            self.begin(start)
            solver = start.saved.solver if start.saved else None
            del start  # with its copy of the weights
            with self._running():
                for site in self.sites:
                    self._train_site(site, solver)
                    solver = None
                save_final(self.folder, self._checkpoint(without_loss_memories(self.model)))
                save_results(self.folder, self.plan.results())
        return self.plan.results()

    def begin(self, start: Start) -> None:
        """Adopt the plan, the model and the guide that the run starts with."""
        self.plan, self.cfg, self.sites = start.plan, start.plan.cfg, start.sites
        self.extract = Extractor(self.cfg, self.loader)  # the input may have taken the crops' shape
        self.joined = start.saved.guide if start.saved else None
        if self.cfg.MODEL.GUIDE and self.sites:
            self.guide = Guide(self.sites[0], self.progress, self.device)
        self.model = start.model(self.build_model)
        self.model.to(self.device).to(memory_format=torch.channels_last).train()

    @contextmanager
    def _running(self) -> Iterator[None]:
        progress = self.progress
        on_main(lambda: self.folder.write_config(self.cfg))
        on_main(self.folder.mark_unfinished)
        self.iter = self.start_iter = progress.iteration
        self.epoch = progress.epochs
        self.max_epoch, self.max_iter = self.plan.length(self.sites)
        with (
            log_to_file(self.folder.log if comm.is_main_process() else None),
            DeferredStorage(progress.iteration) as self.storage,
            closing(Monitor(self.folder, progress, self.storage)) as self.monitor,
            handling_stop_signals(self.stop_requests),
        ):
            work = sum(self.plan.steps_left(site) * self.plan.effort(site) for site in self.sites)
            to_score = sum(map(self.plan.images_scored, self.sites))
            self.pace = Pace(work, to_score, self.device, self.monitor.record_pace)
            self.before_train()
            with self.pace.reporting():
                yield
            logger.info("Finished. The model is %s.", self.folder.final)
            self.after_train()

    def _train_site(self, site: Site, solver: dict[str, Any] | None) -> None:
        progress, options = self.progress, site.cfg.SOLVER
        logger.info("Site %d: %s", site.number + 1, site.name)
        self.model.enter_site(site.cfg)
        site.list_in(progress)
        if progress.within_site:
            progress.set_erased_aside(self.first_class(site))
        else:
            self._begin_site(site)
        self.step = TrainingStep(site.cfg, self.model)
        if solver:
            self.step.load_state_dict(solver)

        while progress.epoch < options.MAX_EPOCH:
            self._train_epoch(site)
            last = progress.epoch == options.MAX_EPOCH
            if last or _due(progress.epoch, options.CHECKPOINT_PERIOD):
                self._save(site)
            if not last and _due(progress.epoch, site.cfg.TEST.EVAL_PERIOD):
                self.evaluate()

        with self.pace.scoring(self.plan.images_scored(site)):
            record = self.finish_site(site)
        self.pace.report()
        classes = site.current.classes or int(self.labels.max()) + 1
        progress.finish_site(record, self.first_class(site) + classes)
        if site is self.sites[-1]:  # the last epoch's checkpoint stays, for a longer MAX_EPOCH
            check_sound(self.model, self.extract, site.current)
        else:
            self._save(site)
            save_results(self.folder, self.plan.results())
            self._stop_if_asked(site)

    def _begin_site(self, site: Site) -> None:
        if site.held_out:
            own = self.evaluator(self.model, self.joined)
            baseline = Evaluator(self.cfg, self.guide) if self.guide else own
            self.progress.before = baseline.on_tracks(site.held_out)[0]
        if site.source and not site.number:
            self.progress.start_site(0, site.source.people)
        self.progress.start_site(self.first_class(site), site.current.people)
        self.start_site(site)

    def _train_epoch(self, site: Site) -> None:
        progress, options = self.progress, site.cfg.SOLVER
        self.epoch = progress.epochs
        if progress.epoch and not progress.step and not site.current.labelled:
            relabel(self, site)
        self.before_epoch()
        steps = self.plan.steps_per_epoch(site)
        title = f"Epoch {progress.epoch + 1}/{options.MAX_EPOCH}"
        quiet = None if comm.is_main_process() else True
        self.pace.start_epoch(steps - progress.step, self.plan.effort(site))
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
                self.pace.add_step(len(batch["images"]) * comm.get_world_size())
                self.after_step()
                self.iter = progress.iteration
                self._stop_if_asked(site)
        self.step.end_epoch()
        logger.info("%s  %s", title, describe(self.monitor.end_epoch()))
        progress.epoch, progress.step = progress.epoch + 1, 0
        self.after_epoch()

    def batches(self, site: Site, steps: range) -> Generator[dict[str, Any], None, None]:
        """This rank's, for those steps of the epoch that the run is in."""
        first_class, position = self.first_class(site), (site.number, self.progress.epoch)
        rows = self.classes(site)
        rng = generator(site.cfg, Purpose.CURRENT, *position)
        halves = [sampled_half(site.cfg, site.current, rows, self.plan.half_size, rng)]
        if pool := self.reference(site):
            rng = generator(site.cfg, Purpose.REFERENCE, *position)
            halves.insert(0, self.reference_half(site, pool, rng))
        shared: dict[str, Any] = {"first_class": first_class, "classes": int(rows.max()) + 1}
        shared["guidance"] = self.guide and self.guide.guidance(site, self.progress.epoch)
        with closing(epoch_batches(site.cfg, self.loader, halves, *position, steps)) as batches:
            yield from (batch | shared for batch in batches)

    def _stop_if_asked(self, site: Site) -> None:
        if number := self.stop_requests.agreed():
            self._save(site)
            raise Interrupted(number)

    def _save(self, site: Site) -> None:
        self.monitor.read_losses()
        check_sound(self.model, self.extract, site.current)
        solver = self.step.state_dict() if self.progress.within_site else None
        save_periodic(self.folder, self._checkpoint(self.model.state_dict(), solver))

    def _checkpoint(self, weights: State, solver: dict[str, Any] | None = None) -> Checkpoint:
        return Checkpoint(self.model.kind, weights, self.cfg, self.progress, solver, self.joined)


def _due(epochs_done: int, period: int) -> bool:
    return period > 0 and epochs_done % period == 0

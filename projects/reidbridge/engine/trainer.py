"""The training loop: sites, epochs and steps, resumable at any of them."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import torch
from fastreid.engine.train_loop import HookBase, TrainerBase
from fastreid.utils import comm
from tqdm import tqdm

from reidbridge.checkpoint.format import Checkpoint, without_loss_memories
from reidbridge.config import CfgNode
from reidbridge.distributed import held_on_main, on_main
from reidbridge.engine.divergence import check_sound
from reidbridge.engine.guide import Guide
from reidbridge.engine.hooks import DeferredStorage, check_hooks
from reidbridge.engine.interrupts import StopRequests, handling_stop_signals
from reidbridge.engine.method import Method
from reidbridge.engine.monitor import Monitor, describe
from reidbridge.engine.pace import Pace
from reidbridge.engine.relabelling import relabel
from reidbridge.engine.saving import save_final, save_periodic, save_results
from reidbridge.engine.sites import Site
from reidbridge.engine.solver import learning_rate
from reidbridge.engine.start import Start
from reidbridge.engine.step import TrainingStep
from reidbridge.errors import Interrupted
from reidbridge.evaluation.evaluator import Evaluator
from reidbridge.logs import log_to_file
from reidbridge.modeling.weights.files import State
from reidbridge.registry import TRAINER_REGISTRY

logger = logging.getLogger(__name__)


@TRAINER_REGISTRY.register()
class SiteTrainer(Method, TrainerBase):
    """Trains at each site of its plan, which has one: TARGETS beside NAMES, or either alone.

    Args:
        cfg: the run's config.
    """

    # From the start of `train` on.
    sites: list[Site]  # those that were still to be finished
    pace: Pace
    step: TrainingStep  # of the site that the run is in

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__(cfg)
        self.stop_requests = StopRequests()

    def register_hooks(self, hooks: Iterable[HookBase | None]) -> None:
        """fast-reid's hooks. For them, `iter` and `epoch` count on from site to site."""
        hooks = list(hooks)
        check_hooks(hooks, self.folder)
        super().register_hooks(hooks)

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

"""--dry-run: every check, a few steps at each site, and what the whole run would take."""

import logging
import math
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from functools import partial
from statistics import mean

import numpy as np
import torch
from torch import Tensor

from reidbridge.checkpoint.format import Progress
from reidbridge.data.pool import Pool
from reidbridge.engine.pace import describe_pace, peak_memory
from reidbridge.engine.sites import Site
from reidbridge.engine.start import Start
from reidbridge.engine.step import TrainingStep
from reidbridge.engine.trainer import SiteTrainer

logger = logging.getLogger(__name__)

_IMAGES, _IMAGES_OF_A_CLASS = 128, 4
_UNTIMED_STEPS, _TIMED_STEPS = 2, 4  # of which one replays, where every fourth does


def dry_run(trainer: SiteTrainer, resume: bool) -> None:
    started = time.monotonic()
    start = Start.find(trainer.cfg, type(trainer), trainer.plan_type, resume)
    plan, sites = start.plan, start.sites
    trainer.begin(start)
    del start
    seconds = time.monotonic() - started
    steps, images_scored = [*map(plan.steps_left, sites)], [*map(plan.images_scored, sites)]

    for site, site_steps, scored in zip(sites, steps, images_scored, strict=True):
        plan.progress = Progress(site.number)
        step, embedding, scoring = _rehearse(trainer, site)
        epochs = math.ceil(site_steps / plan.steps_per_epoch(site))
        embedded = len(site.current) * (1 if site.current.labelled else epochs)
        embedded += len(site.source or ()) * (not site.number)
        scorings = 1 + max(0, epochs - 1) // (site.cfg.TEST.EVAL_PERIOD or epochs + 1)
        scored = scored * scorings + 2 * len(site.held_out or ())
        seconds += site_steps * step + embedded * embedding + scored * scoring
        if trainer.guide:
            sample = site.current.paths[:_IMAGES]
            guided = _seconds(partial(trainer.guide, sample)) / len(sample)
            seconds += guided * (len(site.current) + scored * (1 + site.cfg.MODEL.JOIN_GUIDE))
        logger.info("%s: %s steps of %.2f s.", site.name, f"{site_steps:,}", step)

    memory = peak_memory(trainer.device)
    memory["peak_memory_gb"] += _cache_bytes(trainer, sites, max(images_scored, default=0)) / 1e9
    logger.info(
        "Nothing was written. Expect about %s, and %.1f GB of checkpoints. %s",
        timedelta(seconds=round(seconds)),
        _checkpoint_bytes(trainer, sites) / 1e9,
        describe_pace(memory),
    )


def _rehearse(trainer: SiteTrainer, site: Site) -> tuple[float, float, float]:
    """The seconds for a step, for embedding an image to label it, and for one to score it."""
    sample, model = _with_made_up_labels(site.current), trainer.model
    paired = site.source or (site.number and trainer.plan.halves == 2)
    brief = replace(site, current=sample, source=sample if paired else None)
    model.enter_site(site.cfg)
    trainer.start_site(brief)
    step, rate = TrainingStep(site.cfg, model), site.cfg.SOLVER.BASE_LR
    with closing(trainer.batches(brief, range(_UNTIMED_STEPS + _TIMED_STEPS))) as batches:
        steps = [
            _seconds(lambda: step(next(batches), rate, site.cfg.SOLVER.FREEZE_ITERS)["total_loss"])
            for _ in range(_UNTIMED_STEPS + _TIMED_STEPS)
        ]
    embedding = _seconds(lambda: trainer.embed(model.working, sample)) * len(model.learners())
    scoring = _seconds(lambda: trainer.extract(model, sample.paths, site.cfg.TEST.FLIP.ENABLED))
    return mean(steps[_UNTIMED_STEPS:]), embedding / len(sample), scoring / len(sample)


def _with_made_up_labels(pool: Pool) -> Pool:
    sample = pool.subset(np.arange(min(len(pool), _IMAGES)))
    return replace(sample, labels=np.arange(len(sample)) // _IMAGES_OF_A_CLASS)


def _seconds(work: Callable[[], Tensor]) -> float:
    started = time.monotonic()
    work().cpu()  # which waits for the device
    return time.monotonic() - started


def _cache_bytes(trainer: SiteTrainer, sites: list[Site], test_images: int) -> float:
    images = test_images + sum(len(site.current) + len(site.source or ()) for site in sites)
    return min(images * 3 * math.prod(trainer.cfg.INPUT.SIZE_TEST), trainer.loader.free_bytes)


def _checkpoint_bytes(trainer: SiteTrainer, sites: list[Site]) -> int:
    """The periodic ones with their optimiser, and the two that end the run."""
    model, options = trainer.model, trainer.cfg.SOLVER
    weights = _size(model.state_dict().values())
    moments = sum(_size(learner.parameters()) for learner in model.learners())
    moments *= 1 if options.OPT == "SGD" else 2
    moments += weights * bool(options.EMA)
    solvers = [site.cfg.SOLVER for site in sites]
    written = sum(math.ceil(s.MAX_EPOCH / (s.CHECKPOINT_PERIOD or s.MAX_EPOCH)) for s in solvers)
    return min(written, options.CHECKPOINTS_KEPT or written) * (weights + moments) + 2 * weights


def _size(tensors: Iterable[torch.Tensor]) -> int:
    return sum(tensor.nbytes for tensor in tensors)

"""A site's labels for an epoch, and the classifier rows that follow from them."""

import logging
from typing import TYPE_CHECKING

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from reidbridge.clustering.colours import ColourStripes, colour_share, with_view
from reidbridge.clustering.labeller import label_site, statistics
from reidbridge.data.batches import Purpose, generator
from reidbridge.distributed import on_main
from reidbridge.engine.monitor import describe
from reidbridge.engine.sites import Site
from reidbridge.evaluation.thumbnails import sample_clusters, write_samples
from reidbridge.modeling.layers.head import HybridHead
from reidbridge.modeling.losses.base import Labelling

if TYPE_CHECKING:
    from reidbridge.engine.method import Method

logger = logging.getLogger(__name__)


def relabel(method: "Method", site: Site) -> None:
    """Cluster the site unless it is labelled, and rewrite its rows of the classifier."""
    pool, model = site.current, method.model
    embeddings = {learner: method.embed(learner, pool) for learner in model.learners()}
    labels = pool.labels
    if not pool.labelled:
        labels = _cluster(method, site, torch.cat([*embeddings.values()], 1))
    method.progress.labels = torch.from_numpy(labels)
    rows, cameras = (
        torch.from_numpy(n).to(method.device) for n in (method.classes(site), pool.cameras)
    )
    for learner, own in embeddings.items():
        learner.relabel(Labelling(F.normalize(own), rows, cameras, method.first_class(site)))
        if site.cfg.MODEL.HEADS.NEW_CLASSES == "published" and pool.labelled:
            _start_as_published(learner.heads, site, own, rows, method.first_class(site))
    model.after_relabel()


def _start_as_published(
    head: HybridHead, site: Site, embeddings: Tensor, rows: Tensor, first_class: int
) -> None:
    """Small random rows at the first site, and later the centroids of unscaled embeddings."""
    if first_class:
        head.write_centroids(embeddings, rows, first_class)
    else:
        rng = generator(site.cfg, Purpose.CLASSIFIER, site.number)
        head.weight.detach().copy_(torch.from_numpy(rng.normal(0, 0.001, head.weight.shape)))


def _cluster(method: "Method", site: Site, embeddings: Tensor) -> np.ndarray:
    """[N] labels for [N, D] embeddings. Their statistics are recorded, and samples stored."""
    cfg, pool, progress = site.cfg, site.current, method.progress
    steps = method.plan.steps_per_epoch(site)
    if share := colour_share(cfg.CLUSTER.COLOURS, progress.epoch, cfg.SOLVER.MAX_EPOCH, steps):
        embeddings = with_view(embeddings, method.extract(ColourStripes(), pool.paths), share)
    if method.guide:
        embeddings = with_view(embeddings, *method.guide.guidance(site, progress.epoch))
    rng = generator(cfg, Purpose.CLUSTERING, site.number, progress.epoch)
    rows, labels = np.delete(np.arange(len(pool)), progress.sitting_out), np.full(len(pool), -1)
    present = (embeddings[rows], pool.subset(rows)) if progress.sitting_out else (embeddings, pool)
    labels[rows] = label_site(cfg, progress.labeller, *present, site.capacity, rng)
    previous = None if progress.labels is None else progress.labels.numpy()
    progress.clustering = statistics(labels, pool.cameras, previous)
    logger.info("Clustered for epoch %d  %s", progress.epoch + 1, describe(progress.clustering))
    method.monitor.record(progress.clustering)
    if count := cfg.TEST.SAMPLES:
        on_main(
            lambda: write_samples(
                method.folder.clusters, {site.name: sample_clusters(pool, labels, count)}
            )
        )
    return labels

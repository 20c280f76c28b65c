"""The pseudo-labels for an epoch at an unlabelled site."""

import logging

import numpy as np
from torch import Tensor

from reidbridge.checkpoint.format import Progress
from reidbridge.checkpoint.run_folder import RunFolder
from reidbridge.clustering.colours import ColourStripes, colour_share, with_view
from reidbridge.clustering.labeller import label_site, statistics
from reidbridge.data.batches import Purpose, generator
from reidbridge.distributed import on_main
from reidbridge.engine.monitor import describe
from reidbridge.engine.sites import Site
from reidbridge.evaluation.extraction import Extractor
from reidbridge.evaluation.thumbnails import sample_clusters, write_samples
from reidbridge.modeling.losses.base import Guidance

logger = logging.getLogger(__name__)


def cluster_site(
    site: Site,
    embeddings: Tensor,
    guidance: Guidance | None,
    progress: Progress,
    extract: Extractor,
    folder: RunFolder,
) -> np.ndarray:
    """[N] labels for [N, D] embeddings. Their statistics go to `progress`, samples to `folder`."""
    cfg, pool = site.cfg, site.current
    if share := colour_share(cfg.CLUSTER.COLOURS, progress.epoch, cfg.SOLVER.MAX_EPOCH):
        embeddings = with_view(embeddings, extract(ColourStripes(), pool.paths), share)
    if guidance:
        embeddings = with_view(embeddings, *guidance)
    rng = generator(cfg, Purpose.CLUSTERING, site.number, progress.epoch)
    rows, labels = np.delete(np.arange(len(pool)), progress.sitting_out), np.full(len(pool), -1)
    present = (embeddings[rows], pool.subset(rows)) if progress.sitting_out else (embeddings, pool)
    labels[rows] = label_site(cfg, progress.labeller, *present, site.capacity, rng)
    previous = None if progress.labels is None else progress.labels.numpy()
    progress.clustering = statistics(labels, pool.cameras, previous)
    logger.info("Clustered for epoch %d  %s", progress.epoch + 1, describe(progress.clustering))
    if count := cfg.TEST.SAMPLES:
        on_main(
            lambda: write_samples(
                folder.clusters, {site.name: sample_clusters(pool, labels, count)}
            )
        )
    return labels

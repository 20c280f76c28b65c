"""The verdicts on a site that has ended, from held-out tracks and with no identities."""

import logging
from functools import partial

from reidbridge.checkpoint.format import Progress, SiteRecord
from reidbridge.data.integrity import is_unchanged
from reidbridge.data.pool import Pool
from reidbridge.distributed import on_main
from reidbridge.engine.sites import Site
from reidbridge.evaluation import verdicts
from reidbridge.evaluation.evaluator import Evaluator
from reidbridge.evaluation.evidence import compare

logger = logging.getLogger(__name__)


def judge_site(site: Site, record: SiteRecord, progress: Progress, evaluator: Evaluator) -> None:
    """Add to the site's record how the model does there and at the earlier sites, and log it."""
    guided = record.guide_scores is not None
    if site.held_out:
        record.track_scores, threshold = evaluator.on_tracks(site.held_out)
        record.held_out = site.held_out.listing()
        trained_before = site.number or site.cfg.MODEL.WEIGHTS
        baseline = "guide" if guided else "start" if trained_before else "pretrained"
        found = compare(progress.before, record.track_scores)
        record.evidence = found | threshold | {"baseline": baseline}
        _log(site.name, "the guide" if guided else "the starting model", found)

    for earlier in progress.history:
        if tracks := on_main(partial(_held_out_of, earlier)):
            found = compare(earlier.track_scores, evaluator.on_tracks(tracks)[0])
            record.retention[earlier.name] = found
            _log(earlier.name, "the model that had just learnt it", found)

    if (share := record.clustering.get("single_camera_share", 0)) > verdicts.MOST_SINGLE_CAMERA:
        finding = f"{share:.0%} of the clusters lie within a single camera."
        logger.warning("%s %s", finding, verdicts.ONE_CAMERA_ADVICE)
    record.advice = verdicts.advice(record.evidence, record.scores, record.guide_scores)
    if record.advice:
        logger.info("%s", record.advice)


def _held_out_of(record: SiteRecord) -> Pool | None:
    if not record.held_out:
        return None
    if not all(is_unchanged(crop.path, crop.digest) for crop in record.held_out):
        logger.warning("The held-out crops of %s are gone, so it gets no verdict.", record.name)
        return None
    return Pool.from_listing(record.held_out)


def _log(site: str, baseline: str, found: dict) -> None:
    logger.log(
        logging.WARNING if found["verdict"] == "worse" else logging.INFO,
        "On %d held-out tracks of %s, %s scored %.1f and this one %.1f. The verdict: %s.",
        *(found["tracks"], site, baseline, found["before"], found["after"], found["verdict"]),
    )

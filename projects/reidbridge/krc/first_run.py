"""A finished run of one site, as the first site of a stream."""

import logging
from dataclasses import replace

from reidbridge.checkpoint.format import Checkpoint, Progress
from reidbridge.data.integrity import is_unchanged
from reidbridge.data.pool import Pool
from reidbridge.krc.pair import ModelPair
from reidbridge.modeling.weights.files import member_state

logger = logging.getLogger(__name__)


def as_stream(saved: Checkpoint) -> Checkpoint:
    """Its network becomes the working model, and its test set that of the site."""
    if saved.cfg.TRAINER != "SiteTrainer":
        return saved
    (record,) = saved.progress.history
    tests = list(record.scores)
    record.test = record.name if record.name in tests else tests[0] if len(tests) == 1 else None
    record.seen, record.unseen = [record.test], [name for name in tests if name != record.test]
    network = member_state(saved.model, "working") or saved.model
    model = {f"working.{name}": value for name, value in network.items()}
    return replace(saved, kind=ModelPair.kind, model=model)


def crops_still_there(progress: Progress) -> dict[int, Pool]:
    """By site, the clustered crops that are still on disk, labelled with their classifier rows."""
    (record,) = progress.history
    found = [
        crop
        for crop in record.crops
        if crop.label >= 0 and crop.digest and is_unchanged(crop.path, crop.digest)
    ]
    if len({crop.label for crop in found}) < 2:
        logger.warning("No crops of %s are at hand, so the run goes on without any.", record.name)
        return {}
    return {0: Pool.from_listing(found)}

"""One visit of the trainer: the data, and the config that holds there."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from reidbridge.config import CfgNode
from reidbridge.data.catalog import Entry
from reidbridge.data.inspection import ScoringSet, read_scoring_set, read_training
from reidbridge.data.pool import Pool, limit_identities
from reidbridge.distributed import on_main

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Site:
    number: int  # from 0, over the whole stream
    name: str
    cfg: CfgNode
    current: Pool
    source: Pool | None = None  # a labelled reference half that is read from disk

    @property
    def fingerprint(self) -> str:
        return self.current.fingerprint + (self.source.fingerprint if self.source else "")

    @property
    def capacity(self) -> int:
        """The most classes that the site can have."""
        return self.current.classes or max(1, len(self.current) // self.cfg.CLUSTER.MIN_SAMPLES)


def read_pool(cfg: CfgNode, names: Sequence[str], unlabelled: bool = False) -> Pool:
    """The checked training images of some entries. Only an oracle reads unlabelled identities."""
    labelled = not unlabelled or cfg.CLUSTER.ORACLE
    combine_all = cfg.DATASETS.COMBINEALL and not unlabelled

    def read() -> Pool:
        found = [read_training(Entry(name), labelled, combine_all) for name in names]
        if not unlabelled:
            found = [limit_identities(crops, cfg.DATASETS.MAX_IDENTITIES) for crops in found]
        return Pool.of(found)

    pool = on_main(read)
    identities = f"{pool.classes:,} identities" if labelled else "no identities"
    cameras = (
        f"{pool.cameras.max() + 1} cameras" if pool.cameras.any() else "one camera or none known"
    )
    logger.info(
        "%s: %s training images, %s, %s.", " + ".join(names), f"{len(pool):,}", identities, cameras
    )
    return pool


def read_test(name: str) -> ScoringSet:
    return on_main(lambda: read_scoring_set(Entry(name)))


def warn_of_overlap(sites: Iterable[Site], tests: Iterable[ScoringSet]) -> None:
    pools = [pool for site in sites for pool in (site.current, site.source) if pool]
    trained_on = {digest for pool in pools for digest in pool.digests}
    for test in tests:
        if shared := trained_on & {crop.digest for crop in (*test.query, *test.gallery)}:
            logger.warning(
                "%s: %d test images are also training images, so its score will be too high.",
                test.name,
                len(shared),
            )

"""One visit of the trainer: the data, and the config that holds there."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from reidbridge.checkpoint.format import Progress, tombstone
from reidbridge.clustering.labeller import build_labeller
from reidbridge.config import CfgNode
from reidbridge.data.constraints import constraints_of
from reidbridge.data.crops import Crop
from reidbridge.data.holding_out import held_out_tracks
from reidbridge.data.pool import Listed, Pool, limit_identities
from reidbridge.data.readers.catalog import Entry
from reidbridge.data.readers.folders import camera_in_name
from reidbridge.data.readers.manifest import SITE_MANIFEST
from reidbridge.data.scoring_set import ScoringSet
from reidbridge.data.training_set import check_training, read_training_entries
from reidbridge.distributed import on_main
from reidbridge.errors import UserError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PlannedSite:
    """A site as the config names it, before its data is read."""

    number: int  # from 0, over the whole stream
    cfg: CfgNode
    entries: tuple[str, ...]
    unlabelled: bool = False
    source: "PlannedSite | None" = None  # labelled data for the reference half
    visit: int = 1  # an entry comes up again when new footage has been added to it

    @property
    def name(self) -> str:
        return " + ".join(self.entries) + f" ({self.visit})" * (self.visit > 1)


@dataclass(frozen=True)
class Site:
    """A site with its images read and checked.

    Args:
        number: its place in the stream, from 0.
        name: its entries of DATASETS.
        cfg: the config that holds here.
        current: its own training images.
        source: labelled images for the reference half, if they come from a data set.
        held_out: its tracks that are not trained on.
    """

    number: int
    name: str
    cfg: CfgNode
    current: Pool
    source: Pool | None = None
    held_out: Pool | None = None

    @property
    def fingerprint(self) -> str:
        pools = (self.current, self.source, self.held_out)
        return "".join(pool.fingerprint for pool in pools if pool)

    @property
    def capacity(self) -> int:
        """The most classes that the site can have."""
        return self.current.classes or build_labeller(self.cfg).capacity(self.current)

    def list_in(self, progress: Progress) -> None:
        """So that an erasure knows the site's crops, and the run its rows after one."""
        progress.crops = self.current.listing()
        progress.held_out = self.held_out.listing() if self.held_out else []
        if self.source and not self.number:
            progress.source = self.source.listing()


class SiteReader:
    """Reads training images without those of `tests`, and notes in `progress` what it read.

    A site that the run has read before must give the same images again.
    """

    def __init__(self, progress: Progress, tests: Iterable[ScoringSet] = ()) -> None:
        self.progress, self.known = progress, set(progress.fingerprints)
        self.tests = {
            test.name: {crop.digest for crop in (*test.query, *test.gallery)} for test in tests
        }
        self._pools: dict[tuple[str, ...], Pool] = {}

    def read(self, planned: PlannedSite) -> Site:
        """Answers are no part of a site's fingerprint, so a run that resumes takes up new ones."""
        number, source = planned.number, planned.source
        reference = None
        if source and source.number < number:
            reference = self.read(source).current  # its identities are the first classes
        if number in self.progress.pinned:
            return self._as_listed(planned, reference)
        if source and not reference:
            reference = self._pool(source)
        current, held_out = self._holding_out(planned, _with_answers(planned, self._pool(planned)))
        site = Site(number, planned.name, planned.cfg, current, reference, held_out)
        if self.progress.fingerprints.setdefault(number, site.fingerprint) == site.fingerprint:
            return site
        entries = tuple(map(_as_plain_folder, planned.entries))
        if entries != planned.entries and self.progress.within_site and not self.progress.crops:
            site = replace(self.read(replace(planned, entries=entries)), name=planned.name)
            self.progress.pinned.append(number)
            return site
        raise _changed(planned)

    def _holding_out(self, planned: PlannedSite, pool: Pool) -> tuple[Pool, Pool | None]:
        """Later answers do not change the choice, since the rest may have been trained on."""
        number, share = planned.number, planned.cfg.DATASETS.HELD_OUT
        if number not in self.progress.fingerprints:
            self.progress.held_out_tracks[number] = held_out_tracks(pool, share)
        chosen = self.progress.held_out_tracks.get(number)
        if chosen is None:  # version 2 chose without answers, and did not store its choice
            chosen = held_out_tracks(replace(pool, known=None), share)
        if not (pool.tracks and (held := np.isin(pool.tracks.numbers, chosen)).any()):
            if pool.tracks and share:
                logger.warning("%s has too few tracks to score the model on some.", planned.name)
            return pool, None
        count = f"{held.sum():,}"
        logger.info("%s: %s of them are held out, in whole tracks.", planned.name, count)
        return pool.subset(np.flatnonzero(~held)), pool.subset(np.flatnonzero(held))

    def _as_listed(self, planned: PlannedSite, reference: Pool | None) -> Site:
        """The site as it was begun, with a gap for each crop that has been forgotten since."""
        progress, number = self.progress, planned.number
        listed = progress if number == progress.site else progress.history[number]
        current = _with_answers(planned, self._found(planned, listed.crops))
        held_out = self._found(planned, listed.held_out) if listed.held_out else None
        if planned.source and not reference:
            reference = self._found(planned.source, progress.source)
        return Site(number, planned.name, planned.cfg, current, reference, held_out)

    def _found(self, planned: PlannedSite, listing: list[Listed]) -> Pool:
        """A gap shows another crop, and is never drawn."""
        entries = planned.entries
        on_disk = on_main(
            lambda: read_training_entries(entries, False, planned.cfg.DATASETS.COMBINEALL)
        )
        paths = {crop.digest: crop.path for crops in on_disk for crop in crops}
        paths[""] = next(iter(paths.values()))
        if any(crop.digest not in paths for crop in listing):
            raise _changed(planned)
        return Pool.from_listing([crop._replace(path=paths[crop.digest]) for crop in listing])

    def check_not_tested(self, number: int, name: str, digests: Iterable[str]) -> None:
        """For images that the run has taken in, and so cannot leave out any more."""
        learnt = set(digests)
        for test, tested in self.tests.items():
            if shared := learnt & tested:
                fault = f"This run trains on {len(shared):,} test images of {test}, in {name}."
                if number in self.progress.left_out:
                    raise UserError(
                        f"{fault}\nTest on other images, or start afresh, which leaves them out."
                    )
                logger.warning("%s It began that way, so that score is too high.", fault)

    def _pool(self, planned: PlannedSite) -> Pool:
        key = (*planned.entries, str(planned.unlabelled))
        if key not in self._pools:
            self._pools[key] = pool = self._read_pool(planned)
            self.check_not_tested(planned.number, planned.name, pool.digests)
        return self._pools[key]

    def _read_pool(self, planned: PlannedSite) -> Pool:
        """Only an oracle reads the identities of unlabelled data."""
        data, source = planned.cfg.DATASETS, not planned.unlabelled
        labelled = source or planned.cfg.CLUSTER.ORACLE
        found = on_main(
            lambda: read_training_entries(planned.entries, labelled, data.COMBINEALL and source)
        )
        if planned.number in self.known and planned.number not in self.progress.left_out:
            found = [*map(_as_in_version_1, planned.entries, found)]
        if forgotten := set(self.progress.forgotten):
            found = [[c for c in crops if tombstone(c.digest) not in forgotten] for crops in found]
        if planned.unlabelled:
            found = [self._without_earlier(planned, crops) for crops in found]
        found = [self._without_tests(planned, crops, labelled) for crops in found]
        if source:
            found = [limit_identities(crops, data.MAX_IDENTITIES) for crops in found]
        pool = Pool.of(found, planned.entries)
        logger.info(
            "%s: %s training images, %s, %s%s.",
            planned.name,
            f"{len(pool):,}",
            f"{pool.classes:,} identities" if labelled else "no identities",
            f"{pool.cameras.max() + 1} cameras"
            if pool.cameras.any()
            else "one camera or none known",
            f", {pool.tracks.count:,} tracks" if pool.tracks else "",
        )
        return pool

    def _without_earlier(self, planned: PlannedSite, crops: list[Crop]) -> list[Crop]:
        """Crops that an earlier run learnt or held out would count as new people, and as unseen."""
        for record in self.progress.history[: planned.number]:
            known = {crop.digest for crop in (*record.crops, *record.held_out)}
            new = [crop for crop in crops if crop.digest not in known]
            if not record.inherited or len(new) == len(crops):
                continue
            if len(new) < 2:
                raise UserError(
                    f"The site {planned.name} repeats the images of {record.name}; its people "
                    "would count as new ones.\nList the new sites only, or add new footage."
                )
            count = f"{len(crops) - len(new):,}"
            logger.info("%s: %s images are of %s, and left out.", planned.name, count, record.name)
            crops = new
        return crops

    def _without_tests(self, planned: PlannedSite, crops: list[Crop], labelled: bool) -> list[Crop]:
        if planned.number not in self.known:
            tested = {crop.digest for crop in crops} & set().union(*self.tests.values())
            self.progress.left_out.setdefault(planned.number, []).extend(sorted(tested))
        left_out = set(self.progress.left_out.get(planned.number, ()))
        kept = [crop for crop in crops if crop.digest not in left_out]
        if len(kept) < len(crops):
            note = f"{planned.name}: {len(crops) - len(kept):,} images are also test images"
            try:
                check_training(planned.name, kept, labelled)
            except UserError as error:
                raise UserError(
                    f"{note}, and without them too few are left to train on.\n"
                    "Keep test and training images apart, or train with no test set."
                ) from error
            logger.warning("%s, and are left out of training.", note)
        return kept


def _changed(planned: PlannedSite) -> UserError:
    return UserError(
        f"The run cannot go on: the images or labels of {planned.name}, or of its source, have "
        "changed.\nRestore them, or start afresh in another OUTPUT_DIR."
    )


def _as_plain_folder(name: str) -> str:
    """Version 2 read a site's folder as images, without its manifest."""
    entry = Entry(name)
    is_site = not entry.registered and entry.path.name == SITE_MANIFEST != Path(name).name
    return str(entry.path.parent / "clips") if is_site else name


def _with_answers(planned: PlannedSite, pool: Pool) -> Pool:
    if pool.labelled:
        return pool
    manifests = [*filter(None, (Entry(name).manifest for name in planned.entries))]
    return replace(pool, known=on_main(lambda: constraints_of(manifests, pool.paths)))


def _as_in_version_1(name: str, crops: list[Crop]) -> list[Crop]:
    """A site that was begun without tracks, or cameras from folders' names, ends without them."""
    in_folders = Entry(name).is_folder
    return [
        Crop(path, identity, camera_in_name(path) if in_folders else camera, digest)
        for path, identity, camera, digest, *_ in crops
    ]

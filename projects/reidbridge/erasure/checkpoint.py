"""A person's classes and crops in one checkpoint."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from reidbridge.checkpoint.format import Checkpoint, Progress, SiteRecord, tombstone
from reidbridge.checkpoint.weights import without_pretraining
from reidbridge.data.pool import Listed
from reidbridge.engine.sites import SiteReader
from reidbridge.erasure.links import Key, Links, key, of_kind, picture
from reidbridge.errors import UserError
from reidbridge.modeling.baseline import PairedBaseline
from reidbridge.modeling.interface import model_of_kind
from reidbridge.registry import TRAINER_REGISTRY, lookup


class Member(NamedTuple):
    """A picture of a classifier row."""

    digest: str
    row: int
    labelled: bool  # if not, the row is a cluster, which may hold several people


class StoredRun:
    """What is read of a checkpoint that holds classes."""

    def __init__(self, path: Path, saved: Checkpoint) -> None:
        self.path, self.cfg, self.progress = path, saved.cfg, saved.progress
        weight = saved.model.get("heads.weight", saved.model.get("working.heads.weight"))
        assert weight is not None
        self.classifier = F.normalize(weight).numpy()
        if self.progress.within_site and not self.progress.crops:
            _list_the_site(saved)
        self.members = [member for member in self._members() if member.digest and member.row >= 0]

    @property
    def listings(self) -> list[list[Listed]]:
        progress = self.progress
        sites: list[Progress | SiteRecord] = [progress, *progress.history]
        return [progress.source, *(rows for site in sites for rows in (site.crops, site.held_out))]

    @property
    def _first_class(self) -> int:
        """Of the site that the run is in."""
        source = self.progress.source
        return max((crop.label + 1 for crop in source), default=self.progress.classes)

    def _members(self) -> Iterator[Member]:
        progress = self.progress
        yield from (Member(crop.digest, crop.label, True) for crop in progress.source)
        for record in progress.history:
            yield from (Member(c.digest, c.label, not record.clustering) for c in record.crops)
        for file, row, _, site in progress.exemplars:
            yield Member(Path(file).stem, row, not progress.history[site].clustering)
        if progress.labels is not None and progress.crops:
            first = self._first_class
            for crop, label in zip(progress.crops, progress.labels.tolist(), strict=True):
                yield Member(crop.digest, label + first if label >= 0 else -1, crop.label >= 0)

    def class_key(self, row: int) -> Key:
        """The same in each checkpoint of the run, except that a cluster lasts for one epoch."""
        progress, run = self.progress, self.path.parent.resolve()
        if row in progress.people:
            return key("class", run, row)
        return key("class", run, row, progress.iteration)

    def link(self, links: Links) -> None:
        for row, name in self.progress.people.items():
            links.join(self.class_key(row), key("identity", *name))
        for member in self.members:
            if member.labelled:
                links.join(self.class_key(member.row), picture(member.digest))
        for number, listing in enumerate(self.listings):
            for crop in listing:
                if crop.digest and crop.track >= 0:
                    links.join(picture(crop.digest), key("track", self.path, number, crop.track))

    def clusters_of(self, theirs: set[Key]) -> set[Key]:
        """Those that hold a picture of the person. Only their rows go, not their other pictures."""
        return {self.class_key(m.row) for m in self.members if picture(m.digest) in theirs}

    def rows_of(self, theirs: set[Key]) -> list[int]:
        named = self.progress.people
        used = (row for row, own in enumerate(self.classifier) if own.any() or row in named)
        return [row for row in used if self.class_key(row) in theirs]

    def crops_of(self, theirs: set[Key]) -> int:
        listed = {crop.digest for listing in self.listings for crop in listing}
        return sum(picture(each) in theirs for each in listed | {m.digest for m in self.members})

    @torch.no_grad()
    def erase(self, theirs: set[Key]) -> None:
        """Write the checkpoint anew. The other classes and crops keep their numbers."""
        rows, progress = self.rows_of(theirs), self.progress
        unbegun = progress.fingerprints.keys() - range(progress.site + progress.within_site)
        if not (rows or unbegun or self.crops_of(theirs)):
            return
        saved = Checkpoint.load(self.path)
        _erase_classes(saved, torch.tensor(rows, dtype=torch.int64))
        self._leave_classes(rows)
        _leave_crops(progress, {digest for (digest,) in of_kind("picture", theirs)})
        for site in unbegun:  # which is read anew, without them
            del progress.fingerprints[site]
        saved.progress = progress
        saved.save(self.path)

    def _leave_classes(self, rows: list[int]) -> None:
        progress, first = self.progress, self._first_class
        if progress.labels is not None and progress.clustering and progress.crops:
            # The next clustering gives these rows to others, and labels the rest of their crops.
            clusters = torch.tensor(
                [row - first for row in rows if row >= first], dtype=torch.int64
            )
            progress.labels = progress.labels.masked_fill(torch.isin(progress.labels, clusters), -1)
            rows = [row for row in rows if row < first]
        progress.erased = sorted({*progress.erased, *rows})
        progress.people = {row: name for row, name in progress.people.items() if row not in rows}
        progress.labeller = {}


def _list_the_site(saved: Checkpoint) -> None:
    """Versions 1 and 2 did not list a site's crops, so its data is read, if it is unchanged."""
    with suppress(UserError):
        trainer = lookup(TRAINER_REGISTRY, saved.cfg.TRAINER, "TRAINER")
        planned = trainer.plan_type(saved.cfg, saved.progress).remaining()[0]
        SiteReader(saved.progress).read(planned).list_in(saved.progress)


def _erase_classes(saved: Checkpoint, classes: torch.Tensor) -> None:
    model = model_of_kind(saved.kind).build(without_pretraining(saved.cfg))
    saved.restore(model)
    for network in model.modules():
        if isinstance(network, PairedBaseline):
            network.heads.weight[classes] = 0
            for head in network.loss_heads():
                head.forget(classes)
    state = model.state_dict()
    saved.model = {name: state[name] for name in saved.model}
    for name, moments in (saved.solver or {}).get("optimizer", {}).items():
        for moment in moments.values() if name.endswith("heads.weight") else ():
            if moment.ndim:
                moment[classes] = 0


def _leave_crops(progress: Progress, digests: set[str]) -> None:
    """A training crop leaves a gap, so that the labels and memories of the others stay in place."""

    def with_gaps(listing: list[Listed], site: int) -> list[Listed]:
        if site not in progress.pinned and any(crop.digest in digests for crop in listing):
            progress.pinned.append(site)
        return [
            Listed("", "", crop.label, crop.camera, -1, -1) if crop.digest in digests else crop
            for crop in listing
        ]

    for site, record in enumerate(progress.history):
        record.crops = with_gaps(record.crops, site)
        held_out = with_gaps(record.held_out, site)
        record.track_scores = _scores_left(record.held_out, held_out, record.track_scores)
        record.held_out = [crop for crop in held_out if crop.digest and record.track_scores]
    held_out = with_gaps(progress.held_out, progress.site)
    progress.before = _scores_left(progress.held_out, held_out, progress.before)
    progress.held_out = [crop for crop in held_out if crop.digest and progress.before]
    progress.crops = with_gaps(progress.crops, progress.site)
    progress.source = with_gaps(progress.source, 0)
    if gaps := [row for row, crop in enumerate(progress.crops) if not crop.digest]:
        assert progress.labels is not None
        progress.sitting_out = sorted({*progress.sitting_out, *gaps})
        progress.labels = progress.labels.index_fill(0, torch.tensor(gaps), -1)

    progress.exemplars = [kept for kept in progress.exemplars if Path(kept[0]).stem not in digests]
    for site, tested in progress.left_out.items():
        progress.left_out[site] = [digest for digest in tested if digest not in digests]
    progress.forgotten = sorted({*progress.forgotten, *map(tombstone, digests)})


def _scores_left(before: list[Listed], after: list[Listed], scores: list[float]) -> list[float]:
    """Each held-out track of two crops or more has a score, and tracks go whole."""
    if not before:
        return scores
    scored = np.flatnonzero(np.bincount([crop.track for crop in before]) > 1)
    left = {crop.track for crop in after}
    return [score for track, score in zip(scored, scores, strict=True) if track in left]

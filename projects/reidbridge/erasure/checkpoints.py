"""A person's classes in the checkpoints of one run."""

from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from reidbridge.checkpoint.format import Checkpoint, Progress
from reidbridge.checkpoint.weights import without_pretraining
from reidbridge.data.images import load_image
from reidbridge.data.resize import Resize
from reidbridge.erasure.person import Person, likeness
from reidbridge.modeling.baseline import PairedBaseline
from reidbridge.modeling.interface import ReIDModel, model_of_kind

_PICTURES_AT_ONCE = 64


class Stored(NamedTuple):
    """What is read of a checkpoint that holds classes."""

    path: Path
    progress: Progress
    rows: int  # of its classifier
    alike: list[int]  # those that look like the person's pictures

    @classmethod
    def examine(cls, path: Path, saved: Checkpoint, person: Person) -> "Stored":
        network, resize = _model_in(saved).working, Resize.for_testing(saved.cfg)
        classifier = F.normalize(network.heads.weight.detach()).numpy()
        used = np.setdiff1d(np.flatnonzero(classifier.any(1)), saved.progress.erased)
        scores = likeness(_embedded(network, resize, person.paths), classifier[used])
        alike = used[scores >= person.least_likeness].tolist()
        return cls(path, saved.progress, len(classifier), alike)

    def meanings(self, row: int) -> set[Hashable]:
        """Rows of a run's checkpoints are one class if these meet. Clusters last for an epoch."""
        progress = self.progress
        labelled = row in progress.people or (progress.within_site and not progress.clustering)
        for_good = row < progress.classes or labelled
        return {(row, progress.iteration), *([row] if for_good else [])}

    def own_rows(self, person: Person, exemplars: set[str]) -> Iterator[int]:
        """Those that this checkpoint shows to be theirs, given the digests of their exemplars.

        Rows that were erased before count too, so that a command which was killed can be finished.
        """
        progress = self.progress
        yield from (*self.alike, *progress.erased)
        yield from (row for row, name in progress.people.items() if name in person.names)
        yield from (row for file, row, *_ in progress.exemplars if Path(file).stem in exemplars)


def rows_to_erase(
    checkpoints: list[Stored], person: Person, exemplars: set[str]
) -> dict[Path, set[int]]:
    """What one checkpoint shows holds for the others too."""
    theirs = {
        meaning
        for stored in checkpoints
        for row in stored.own_rows(person, exemplars)
        for meaning in stored.meanings(row)
    }
    return {
        stored.path: {
            row for row in range(stored.rows) if stored.meanings(row) & theirs
        }.difference(stored.progress.erased)
        for stored in checkpoints
    }


@torch.no_grad()
def erase_rows(path: Path, rows: Iterable[int]) -> None:
    """Write the checkpoint anew without those classes. The others keep their numbers."""
    saved, classes = Checkpoint.load(path), torch.tensor(sorted(rows), dtype=torch.int64)
    model, progress = _model_in(saved), saved.progress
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
    progress.erased = sorted({*progress.erased, *classes.tolist()})
    progress.exemplars = [kept for kept in progress.exemplars if kept[1] not in progress.erased]
    progress.people = {r: name for r, name in progress.people.items() if r not in progress.erased}
    progress.labeller = {}
    for record in progress.history:  # the digest stays, so that no later run takes the crop as new
        record.crops = [
            ("", crop[1], -1, 0, -1, -1) if crop[2] in progress.erased else crop
            for crop in record.crops
        ]
    saved.save(path)


def _model_in(saved: Checkpoint) -> ReIDModel:
    model = model_of_kind(saved.kind).build(without_pretraining(saved.cfg))
    saved.restore(model)
    return model.eval()


@torch.no_grad()
def _embedded(network: PairedBaseline, resize: Resize, paths: list[str]) -> np.ndarray:
    if not paths:
        return np.empty((0, 0), np.float32)
    pixels = torch.from_numpy(np.stack([resize(load_image(path)) for path in paths]))
    batches = pixels.permute(0, 3, 1, 2).split(_PICTURES_AT_ONCE)
    return F.normalize(torch.cat([network(batch.float()) for batch in batches])).numpy()

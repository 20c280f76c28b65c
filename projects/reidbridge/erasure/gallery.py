"""A person's rows in a stored gallery."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from reidbridge.deploy.embedder import Embedder
from reidbridge.deploy.embeddings import Embeddings
from reidbridge.erasure.person import Person, likeness, shown
from reidbridge.files import partial_of

_NEAREST_SHOWN = 3


class GalleryErasure:
    """Finds them, and changes nothing until `erase`."""

    def __init__(self, path: Path, person: Person, model: Callable[[str, Path], Embedder]) -> None:
        self.path, self.stored = path, Embeddings.read(path)
        pictures = model(self.stored.model_id, path)(person.paths)
        self.scores = likeness(pictures, self.stored.rows)
        # A migrated row is not quite its picture's, but still has its path.
        self.scores[np.isin(np.array(self.stored.paths, str), person.paths)] = np.inf
        self.theirs = self.scores >= person.least_likeness

    @property
    def found(self) -> bool:
        return bool(self.theirs.any())

    def describe(self) -> list[str]:
        count, order = self.theirs.sum(), np.argsort(-self.scores, kind="stable")
        rows = [
            f"{self.stored.paths[row]}: {shown(self.scores[row])}"
            for row in order[: count + _NEAREST_SHOWN]
        ]
        return [
            f"{count:,} of {len(order):,} rows",
            *(f"  {row}" for row in rows[:count]),
            *(f"stays: {row}" for row in rows[count:]),
        ]

    def erase(self) -> None:
        partial_of(self.path).unlink(missing_ok=True)
        if self.found:
            self.stored.subset(~self.theirs).save(self.path)

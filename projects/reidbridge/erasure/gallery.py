"""A person's rows in a stored gallery."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from reidbridge.data.crops import digest_of
from reidbridge.deploy.embeddings import SAME_PICTURE, Embeddings
from reidbridge.erasure.likeness import likeness
from reidbridge.erasure.links import Key, Links, key, picture
from reidbridge.erasure.place import Place, Search, Suspect, Unsearched
from reidbridge.files import partial_of


class Gallery(Place):
    def __init__(self, path: Path) -> None:
        self.path, self.stored = path, Embeddings.read(path)
        self.keys = [
            picture(digest) if digest else key("row", digest_of(row.tobytes()))
            for digest, row in zip(self.stored.digests, self.stored.rows, strict=True)
        ]
        self._undigested = np.flatnonzero(self.stored.digests == "")  # which version 1 stored

    def link(self, links: Links) -> None:
        for row in self._undigested:
            links.join(self.keys[row], key("file", self.stored.paths[row]))

    def named_files(self) -> Iterator[tuple[str, Key]]:
        return zip(self.stored.paths.tolist(), self.keys, strict=True)

    def copies(self, search: Search) -> set[Key]:
        if not (len(self._undigested) and search.pictures):
            return set()
        if (embedder := search.model(self.stored.model_id)) is None:
            raise self._needs_its_model()
        cosines = self.stored.rows[self._undigested] @ embedder(search.pictures).T
        return {self.keys[row] for row in self._undigested[cosines.max(1) >= SAME_PICTURE]}

    def suspects(self, theirs: set[Key], search: Search) -> Iterator[Suspect]:
        """The person's own rows serve as pictures of them, so a model is not always needed."""
        own, rows = self._own(theirs), self.stored.rows
        if own.all():
            return
        probes = rows[own]
        if search.pictures and (embedder := search.model(self.stored.model_id)):
            probes = np.vstack([probes, embedder(search.pictures)])
            probes = probes[~np.triu(probes @ probes.T >= SAME_PICTURE, 1).any(0)]
        if not len(probes) and search.pictures:
            raise self._needs_its_model()
        if not len(probes):
            raise Unsearched("no picture of the person is at hand. Give some with --like")
        for row, score in zip(np.flatnonzero(~own), likeness(probes, rows[~own]), strict=True):
            yield Suspect(self.keys[row], float(score), str(self.stored.paths[row]))

    def describe(self, theirs: set[Key]) -> list[str]:
        return [f"the row of {path}" for path in self.stored.paths[self._own(theirs)]]

    def erase(self, theirs: set[Key]) -> None:
        partial_of(self.path).unlink(missing_ok=True)
        if (own := self._own(theirs)).any():
            self.stored.subset(~own).save(self.path)

    def _own(self, theirs: set[Key]) -> np.ndarray:
        return np.array([each in theirs for each in self.keys], bool)

    def _needs_its_model(self) -> Unsearched:
        return Unsearched(
            f"that takes the model that made it, {self.stored.model_id}. Name that model's run "
            "too, or give it with --model"
        )

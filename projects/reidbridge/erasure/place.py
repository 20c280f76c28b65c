"""Anything that may hold traces of a person."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reidbridge.deploy.embedder import Embedder
from reidbridge.erasure.likeness import likeness
from reidbridge.erasure.links import Key, Links


class Unsearched(Exception):
    """Why a place could not be searched, and what would help."""


class Suspect(NamedTuple):
    key: Key
    likeness: float
    name: str  # the picture's file, or else a description
    place: str = ""


class Search:
    """The person's pictures, and the models that can look for them."""

    def __init__(self, pictures: list[str], models: Sequence[Path], device: str) -> None:
        self.pictures, self._models, self._device = pictures, models, device
        self._embedders: dict[Path, Embedder] = {}
        self._rows: dict[tuple[str, str], np.ndarray] = {}

    def embedder(self, model: Path) -> Embedder:
        if model not in self._embedders:
            self._embedders[model] = Embedder(model, device=self._device)
        return self._embedders[model]

    def model(self, model_id: str | None = None) -> Embedder | None:
        """That model, or without an id the first."""
        found = map(self.embedder, self._models)
        return next((each for each in found if model_id in (None, each.model_id)), None)

    def among(self, files: dict[Key, str], embedder: Embedder | None) -> Iterator[Suspect]:
        if not files:
            return
        if not self.pictures:
            raise Unsearched("no picture of the person is at hand. Give some with --like")
        if embedder is None:
            raise Unsearched("that takes a model. Name a run too, or give one with --model")
        rows = self._embed(embedder, [*files.values()])
        scores = likeness(self._embed(embedder, self.pictures), rows)
        yield from map(Suspect, files, scores.tolist(), files.values())

    def _embed(self, embedder: Embedder, files: list[str]) -> np.ndarray:
        """A site and a run on it list the same crops, which are embedded once."""
        new = [file for file in files if (embedder.model_id, file) not in self._rows]
        for file, row in zip(new, embedder(new), strict=True):
            self._rows[embedder.model_id, file] = row
        return np.stack([self._rows[embedder.model_id, file] for file in files])


class Place(ABC):
    """It reads all that it needs when it is made, and changes nothing before `erase`."""

    path: Path

    @abstractmethod
    def link(self, links: Links) -> None:
        """Join the keys that this place knows to be one person."""

    @abstractmethod
    def named_files(self) -> Iterator[tuple[str, Key]]:
        """The path that it knows each of its pictures by."""

    @abstractmethod
    def suspects(self, theirs: set[Key], search: Search) -> Iterator[Suspect]:
        """All that is not known to be theirs, with its likeness."""

    @abstractmethod
    def describe(self, theirs: set[Key]) -> list[str]:
        """What `erase` would remove."""

    @abstractmethod
    def erase(self, theirs: set[Key]) -> None:
        """At any moment of it, the place is whole."""

    def copies(self, search: Search) -> set[Key]:
        """The pictures' copies that no digest shows."""
        return set()

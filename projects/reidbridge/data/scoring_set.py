"""The checked test images of an entry of DATASETS."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from reidbridge.data.crops import Crop, Split, digest_of
from reidbridge.data.integrity import inspect
from reidbridge.data.readers.catalog import Entry
from reidbridge.errors import UserError, some

logger = logging.getLogger(__name__)


@dataclass
class ScoringSet:
    """Queries and the gallery that they search."""

    name: str
    query: list[Crop]
    gallery: list[Crop]

    @cached_property
    def same_camera_rule(self) -> bool:
        """Whether matches from the query's own camera are set aside, which takes two cameras."""
        return len({crop.camera for crop in (*self.query, *self.gallery)} - {None}) > 1

    @cached_property
    def fingerprint(self) -> str:
        """The same for two entries that hold the same test images."""
        sides = (sorted(crop.digest for crop in side) for side in (self.query, self.gallery))
        return digest_of("/".join(map("".join, sides)).encode())

    def view(self, crop: Crop) -> tuple[str, str]:
        """A match with the query's view does not count: the same camera, or else the same image."""
        if self.same_camera_rule and crop.camera is not None:
            return "camera", crop.camera
        return "image", crop.digest

    @cached_property
    def unmatched(self) -> list[Crop]:
        """The queries that cannot be scored."""
        views = defaultdict(set)
        for crop in self.gallery:
            views[crop.identity].add(self.view(crop))
        return [
            crop
            for crop in self.query
            if all(view == self.view(crop) for view in views[crop.identity])
        ]

    def check(self) -> None:
        if len(self.unmatched) == len(self.query):
            other = "camera" if self.same_camera_rule else "image"
            raise UserError(
                f"{self.name} cannot be scored: no query identity is in the gallery in another "
                f"{other}.\nGive each person the same identity in query and gallery, or remove "
                "the entry from DATASETS.TESTS."
            )


def read_scoring_set(entry: Entry) -> ScoringSet:
    """The test images of an entry. Without splits, every image searches all the others."""
    gallery = _read_undamaged(entry, "gallery")
    query = _read_undamaged(entry, "query") if entry.is_split else gallery
    found = ScoringSet(entry.name, [crop for crop in query if crop.identity], gallery)
    found.check()
    if found.unmatched:
        logger.warning(
            "%s: %d queries have no match and are not scored.", entry.name, len(found.unmatched)
        )
    return found


def _read_undamaged(entry: Entry, split: Split) -> list[Crop]:
    crops, damaged = inspect(entry.read(split))
    refuse_damaged_tests(entry.name, damaged)
    return crops


def refuse_damaged_tests(name: str, damaged: Sequence[str]) -> None:
    if damaged:
        raise UserError(
            f"{name} has {len(damaged)} damaged test images: {some(damaged)}\n"
            "Leaving them out would change the score. Replace or remove them."
        )

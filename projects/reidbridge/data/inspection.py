"""The checks that `reidbridge check` reports and that training runs before its first step."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import torch
from tqdm import tqdm

from reidbridge.data.catalog import Entry
from reidbridge.data.crops import Crop, MissingSplit, NoIdentities, Split, digest_of
from reidbridge.data.images import DamagedImage, decode, read_file
from reidbridge.errors import UserError, some

logger = logging.getLogger(__name__)

_FILES_PER_TASK = 256


def inspect(crops: Sequence[Crop]) -> tuple[list[Crop], list[str]]:
    """Decode every file. Returns the sound crops, with digests, and what ails the others."""
    paths = list(dict.fromkeys(crop.path for crop in crops))
    tasks = [paths[at : at + _FILES_PER_TASK] for at in range(0, len(paths), _FILES_PER_TASK)]
    found: dict[str, str | DamagedImage] = {}
    bar = tqdm(desc="Checking images", total=len(paths), disable=None, leave=False, delay=1)
    with bar, ThreadPoolExecutor(torch.get_num_threads()) as threads:
        for digests in threads.map(lambda task: {path: _digest(path) for path in task}, tasks):
            found |= digests
            bar.update(len(digests))
    sound = [
        Crop(*crop[:3], digest) for crop in crops if isinstance(digest := found[crop.path], str)
    ]
    return sound, [str(fault) for fault in found.values() if not isinstance(fault, str)]


def _digest(path: str) -> str | DamagedImage:
    try:
        content = read_file(path)
        decode(content, path)
    except DamagedImage as fault:
        return DamagedImage(str(fault))  # without the traceback, which holds the file's bytes
    return digest_of(content)


def read_training(entry: Entry, labelled: bool, combine_all: bool = False) -> list[Crop]:
    """The sound training crops of an entry, in an order that file names do not affect."""
    crops = entry.read("train", labelled)
    if combine_all and entry.is_split:
        crops += _test_crops_for_training(entry)
    crops, damaged = inspect([crop for crop in crops if crop.identity or not labelled])
    if damaged:
        logger.warning(
            "%s: %d damaged images left out: %s", entry.name, len(damaged), some(damaged)
        )
    check_training(entry.name, crops, labelled)
    return sorted(crops, key=lambda crop: (crop.digest, crop.camera or ""))


def _test_crops_for_training(entry: Entry) -> list[Crop]:
    try:
        crops = entry.read("query") + entry.read("gallery")
    except MissingSplit:
        return []
    return [crop._replace(identity=f"test {crop.identity}") for crop in crops if crop.identity]


def check_training(name: str, crops: Sequence[Crop], labelled: bool) -> None:
    identities = len({crop.identity for crop in crops} - {None})
    if labelled and identities < 2:
        raise NoIdentities(
            f"{name} has {identities} training identities, and learning needs at least 2.\n"
            "Identities 0 and -1 in Market-style names mean nobody. Name unlabelled data in "
            "DATASETS.TARGETS."
        )
    if len(crops) < 2:
        raise UserError(f"{name} has {len(crops)} usable training images. Add more.")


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

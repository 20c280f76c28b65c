"""The checks that `reidbridge check` reports and that training runs before its first step."""

import itertools
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from tqdm import tqdm

from reidbridge.data.readers.catalog import Entry
from reidbridge.data.crops import Crop, MissingSplit, NoIdentities, Split, digest_of
from reidbridge.data.images import DamagedImage, decode, read_file
from reidbridge.errors import UserError, some

logger = logging.getLogger(__name__)

_FILES_PER_TASK = 256


def inspect(crops: Sequence[Crop]) -> tuple[list[Crop], list[str]]:
    """Decode every file. Returns each sound one once, with its digest, and what ails the rest."""
    paths = list(dict.fromkeys(crop.path for crop in crops))
    tasks = [paths[at : at + _FILES_PER_TASK] for at in range(0, len(paths), _FILES_PER_TASK)]
    found: dict[str, str | DamagedImage] = {}
    bar = tqdm(desc="Checking images", total=len(paths), disable=None, leave=False, delay=1)
    with bar, ThreadPoolExecutor(torch.get_num_threads()) as threads:
        for digests in threads.map(lambda task: {path: _digest(path) for path in task}, tasks):
            found |= digests
            bar.update(len(digests))
    sound = [
        crop._replace(digest=digest)
        for crop in crops
        if isinstance(digest := found[crop.path], str)
    ]
    damaged = [str(fault) for fault in found.values() if not isinstance(fault, str)]
    return _each_file_once(sound), damaged


def _each_file_once(crops: list[Crop]) -> list[Crop]:
    """Links and repeated rows add no image. Equal frames in files of their own all stay."""
    copies = Counter(crop.digest for crop in crops)
    first: dict[tuple[int, int, str], Crop] = {}
    kept = []
    for crop in crops:
        if copies[crop.digest] == 1:
            kept.append(crop)
        elif (earlier := first.get(file := _file(crop))) is None:
            first[file] = crop
            kept.append(crop)
        elif earlier.identity != crop.identity:
            raise UserError(
                f"One file has two identities: {earlier.path} is {earlier.identity!r}, and "
                f"{crop.path} is {crop.identity!r}.\nRemove the wrong link or row."
            )
    return kept


def _file(crop: Crop) -> tuple[int, int, str]:
    """The same by any path. The digest is there for file systems that repeat their numbers."""
    status = Path(crop.path).stat()
    return status.st_dev, status.st_ino, crop.digest


def _digest(path: str) -> str | DamagedImage:
    try:
        content = read_file(path)
        decode(content, path)
    except DamagedImage as fault:
        return DamagedImage(str(fault))  # without the traceback, which holds the file's bytes
    return digest_of(content)


def read_training_entries(
    names: Sequence[str], labelled: bool, combine_all: bool = False
) -> list[list[Crop]]:
    """The training crops of entries that are pooled, and so must not hold the same images."""
    found = [read_training(Entry(name), labelled, combine_all) for name in names]
    for (name, crops), (other, others) in itertools.combinations(zip(names, found, strict=True), 2):
        if shared := _overlap(crops, others):
            raise UserError(
                f"{name} and {other} hold {len(shared):,} of the same images, such as "
                f"{shared[0].path}.\nEach would count twice, and its person as two people. Name "
                "only one of these entries, or take the images out of one."
            )
    return found


def _overlap(left: list[Crop], right: list[Crop]) -> list[Crop]:
    """Files that are in both, or copies when they make up most of either side."""
    digests = {crop.digest for crop in left} & {crop.digest for crop in right}
    sides = [[crop for crop in side if crop.digest in digests] for side in (left, right)]
    if 2 * len(digests) > min(len(left), len(right)):
        return sides[1]
    files = set(map(_file, sides[0]))
    return [crop for crop in sides[1] if _file(crop) in files]


def read_training(entry: Entry, labelled: bool, combine_all: bool = False) -> list[Crop]:
    """The sound training crops of an entry, in an order that file names do not affect."""
    crops = entry.read("train", labelled)
    if combine_all and entry.is_split:
        listed = {crop.path for crop in crops}
        crops += [crop for crop in _test_crops_for_training(entry) if crop.path not in listed]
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

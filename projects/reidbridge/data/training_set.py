"""The checked training images of entries of DATASETS."""

import itertools
import logging
from collections.abc import Sequence

from reidbridge.data.crops import Crop, MissingSplit, NoIdentities
from reidbridge.data.integrity import file_of, inspect
from reidbridge.data.readers.catalog import Entry
from reidbridge.errors import UserError, some

logger = logging.getLogger(__name__)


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
    files = set(map(file_of, sides[0]))
    return [crop for crop in sides[1] if file_of(crop) in files]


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
    return sorted(crops, key=lambda crop: (crop.digest, crop.camera or "", crop.frame or 0))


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

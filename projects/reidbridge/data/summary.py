"""What ``reidbridge check`` says of a folder, a manifest or a registered data set."""

from dataclasses import dataclass, field

import numpy as np

from reidbridge.data.crops import SPLITS, Crop, MissingSplit, NoIdentities, Split
from reidbridge.data.integrity import inspect
from reidbridge.data.pool import Pool
from reidbridge.data.readers.catalog import Entry
from reidbridge.data.scoring_set import ScoringSet, refuse_damaged_tests
from reidbridge.data.training_set import check_training
from reidbridge.errors import UserError, some

_INSTANCES, _GROUP, _LARGEST_HALF = 4, 16, 64  # as in the shipped IDM configs


@dataclass
class Survey:
    counts: list[dict[str, object]] = field(default_factory=list)  # a row for each split
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # what training would refuse


def survey(entry: Entry, labelled: bool = True) -> Survey:
    found = Survey()
    splits: dict[Split, list[Crop]] = {}
    for split in SPLITS if entry.is_split else SPLITS[:1]:
        try:
            splits[split] = _survey_split(entry, split, labelled, found)
        except MissingSplit as absence:
            (found.notes if entry.is_split else found.faults).append(str(absence))
        except UserError as fault:  # a target's test splits are read only if they are scored
            (found.faults if labelled or split == "train" else found.notes).append(str(fault))
    if "query" in splits and "gallery" in splits:
        _survey_test(ScoringSet(entry.name, splits["query"], splits["gallery"]), found, labelled)
        _survey_leaks(entry, splits.get("train", []), splits["query"] + splits["gallery"], found)
    if not splits and not found.faults:
        found.faults.append(f"{entry.name} holds no images.")
    return found


def _survey_split(entry: Entry, split: Split, labelled: bool, found: Survey) -> list[Crop]:
    labelled = labelled or split != "train"
    try:
        listed = entry.read(split, labelled)
        if split == "train":
            check_training(entry.name, listed, labelled)
    except NoIdentities as cause:
        if split != "train":
            raise
        found.notes.append(f"Read as unlabelled, for DATASETS.TARGETS. As labelled data: {cause}")
        return _survey_split(entry, split, False, found)

    if labelled and split != "gallery":
        if nobodies := sum(not crop.identity for crop in listed):
            found.notes.append(f"{nobodies:,} distractors are left out of the {split} images.")
        listed = [crop for crop in listed if crop.identity]
    crops, damaged = inspect(listed)
    identities = len(_identities(crops))
    found.counts.append(
        {
            "split": split if entry.is_split else "all",
            "images": len(crops),
            "identities": identities if labelled else "unlabelled",
            "cameras": len({crop.camera for crop in crops} - {None}) or "unknown",
            "damaged": len(damaged),
        }
    )
    if split != "train":
        refuse_damaged_tests(entry.name, damaged)
        return crops
    if damaged:
        found.notes.append(f"{len(damaged):,} damaged images will be left out: {some(damaged, 20)}")
    check_training(entry.name, crops, labelled)
    if tracks := Pool.of([crops]).tracks:
        in_company = np.count_nonzero(tracks.together().sum(1))
        found.notes.append(f"{tracks.count:,} tracks, of which {in_company:,} share a frame.")
    batch = 2 * _half_size(identities or len(crops) // _INSTANCES)
    found.notes.append(f"A batch size that works: SOLVER.IMS_PER_BATCH {batch}")
    return crops


def _survey_test(test: ScoringSet, found: Survey, scored: bool) -> None:
    if not test.same_camera_rule:
        found.notes.append("One camera or none: it will be scored without the same-camera rule.")
    if unmatched := [crop.path for crop in test.unmatched]:
        found.notes.append(f"{len(unmatched):,} queries have no match: {some(unmatched)}")
    try:
        test.check()
    except UserError as fault:
        (found.faults if scored else found.notes).append(str(fault))


def _survey_leaks(entry: Entry, train: list[Crop], test: list[Crop], found: Survey) -> None:
    tested = {crop.digest for crop in test}
    if leaked := [crop.path for crop in train if crop.digest in tested]:
        found.notes.append(
            f"{len(leaked):,} training images are also test images, and will be left out of a run "
            f"that is scored on them: {some(leaked)}"
        )
    if entry.benchmark and entry.benchmark.restarts_numbers:
        return
    if shared := sorted(_identities(train) & _identities(test)):
        found.notes.append(
            f"{len(shared):,} identities are shared by train and test: {some(shared)}. "
            "If they are the same people, the score will be too high."
        )


def _identities(crops: list[Crop]) -> set[str]:
    return {crop.identity for crop in crops if crop.identity}


def _half_size(identities: int) -> int:
    """The largest half in which no identity repeats, in whole BN groups."""
    half = min(_LARGEST_HALF, _INSTANCES * max(2, identities))
    return half - half % _GROUP or half

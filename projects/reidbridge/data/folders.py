"""Users' folders: Market-style names, one folder per person, or a bare tree of crops."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from reidbridge.data.crops import Crop, MissingSplit, NoIdentities, Split
from reidbridge.data.images import SUFFIXES, find_images, is_clutter
from reidbridge.errors import UserError, some

logger = logging.getLogger(__name__)

SPLIT_FOLDERS: dict[Split, tuple[str, ...]] = {
    "train": ("bounding_box_train", "train"),
    "query": ("query",),
    "gallery": ("bounding_box_test", "gallery"),
}
JUNK, DISTRACTOR = -1, 0
_MARKET_NAME = re.compile(r"(-1|\d+)_c(\d+)(?:s\d+)?[_.]", re.IGNORECASE | re.ASCII)


class MarketName(NamedTuple):
    identity: int
    camera: int


def parse_market_name(name: str) -> MarketName | None:
    """Read a base name such as ``0002_c1s1_000451_03.jpg``; None if it is of another kind."""
    match = _MARKET_NAME.match(name)
    return MarketName(int(match[1]), int(match[2])) if match else None


def read_folder(root: Path, split: Split, labelled: bool) -> list[Crop]:
    """One split of a folder. A folder without split folders serves whole as any split."""
    root = _unwrap(root)
    folders = split_folders(root)
    if folders and split not in folders:
        names = " or ".join(f"{name}/" for name in SPLIT_FOLDERS[split])
        raise MissingSplit(f"{root} has no {split} images: there is no folder {names} in it.")
    folder = folders.get(split, root)
    paths = find_images(folder)
    if not paths:
        raise MissingSplit(f"{folder} has no {split} images. Files end in {some(SUFFIXES, 11)}.")
    if not labelled:
        return _unlabelled(paths, strict=bool(folders))
    return _by_person(folder, paths) if _has_person_folders(folder, paths) else by_name(paths)


def is_split(root: Path) -> bool:
    return bool(split_folders(_unwrap(root)))


def split_folders(root: Path) -> dict[Split, Path]:
    children = [child for child in sorted(root.iterdir()) if child.is_dir()]
    folders = {}
    for split, names in SPLIT_FOLDERS.items():
        found = [child for child in children if child.name.lower() in names]
        if len(found) > 1:
            raise UserError(f"{some(found)} could each be the {split} split. Rename or move one.")
        if found:
            folders[split] = found[0]
    return folders


def by_name(paths: Sequence[Path], distractors: bool = True) -> list[Crop]:
    """Label images by their Market-style names, leaving junk out."""
    return [
        Crop(
            str(path),
            None if distractors and name.identity == DISTRACTOR else str(name.identity),
            str(name.camera),
        )
        for path, name in zip(paths, _market_names(paths), strict=True)
        if name.identity != JUNK
    ]


def _unwrap(root: Path) -> Path:
    """Step into the lone folder that unpacking an archive leaves."""
    while not split_folders(root):
        children = [
            child
            for child in root.iterdir()
            if not is_clutter(child.name) and (child.is_dir() or child.suffix.lower() in SUFFIXES)
        ]
        if len(children) != 1 or not children[0].is_dir():
            break
        if root.resolve().is_relative_to(children[0].resolve()):
            break
        root = children[0]
    return root


def _market_names(paths: Sequence[Path]) -> list[MarketName]:
    names = [parse_market_name(path.name) for path in paths]
    if strays := [path for path, name in zip(paths, names, strict=True) if name is None]:
        raise (UserError if any(names) else NoIdentities)(
            f"No identity can be read from the name of {some(strays, 3)}.\n"
            "Name every image like 0002_c1_0451.jpg (identity 2, camera 1), keep one folder per "
            "person, or list the images in a CSV manifest. Crops without identities go in a plain "
            "folder under DATASETS.TARGETS."
        )
    return [name for name in names if name]


def _camera(path: Path) -> str | None:
    name = parse_market_name(path.name)
    return str(name.camera) if name else None


def _unlabelled(paths: list[Path], strict: bool) -> list[Crop]:
    crops = [Crop(str(path), None, _camera(path)) for path in paths]
    unknown = [crop.path for crop in crops if crop.camera is None]
    if 0 < len(unknown) < len(crops):
        if strict and 2 * len(unknown) < len(crops):
            _market_names(paths)
        logger.warning("No camera can be read from the name of %s.", some(unknown, 3))
    return crops


def _by_person(folder: Path, paths: list[Path]) -> list[Crop]:
    return [Crop(str(path), path.relative_to(folder).parts[0], _camera(path)) for path in paths]


def _has_person_folders(folder: Path, paths: list[Path]) -> bool:
    """Whether the subfolders, and not the file names, say who is pictured."""
    names: dict[str, list[MarketName | None]] = defaultdict(list)
    for path in paths:
        subfolder = "" if path.parent == folder else path.relative_to(folder).parts[0]
        names[subfolder].append(parse_market_name(path.name))
    if "" in names:
        if len(names) > 1 and not any(names[""]):
            loose = [path for path in paths if path.parent == folder]
            raise NoIdentities(
                f"{some(loose, 3)}: outside the people's folders, so the identity is unknown.\n"
                "Move each image into its person's folder, or out of the data."
            )
        return False
    parsed = [[name for name in group if name] for group in names.values()]
    if all(len({name.identity for name in group}) <= 1 for group in parsed):
        return True
    if len(parsed) == 1 or all(len({name.camera for name in group}) <= 1 for group in parsed):
        return False
    raise NoIdentities(
        f"In {folder} the subfolders and the Market-style file names give different identities.\n"
        "Move the images into one folder to use the names, or list them in a CSV manifest."
    )

"""Users' folders: Market-style names, one folder per person, or a tree of crops or tracks."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from reidbridge.data.crops import Crop, MissingSplit, NoIdentities, Split
from reidbridge.data.images import SUFFIXES, find_images, holds_images
from reidbridge.data.readers.folder_names import is_split_name, levels, slashed, why_not_people
from reidbridge.data.readers.identities import doubt_about, spelt_alike
from reidbridge.errors import UserError, some

logger = logging.getLogger(__name__)

SPLIT_FOLDERS: dict[Split, tuple[str, ...]] = {
    "train": ("bounding_box_train", "train"),
    "query": ("query",),
    "gallery": ("bounding_box_test", "gallery"),
}
JUNK, DISTRACTOR = -1, 0
_CROWD = 3  # times the images of the most pictured person
_MARKET_NAME = re.compile(r"(-1|\d+)_c(\d+)(?:s\d+)?[_.]", re.IGNORECASE | re.ASCII)
_FRAME = re.compile(r"frame[ _-]?(\d+)", re.IGNORECASE | re.ASCII)


class MarketName(NamedTuple):
    identity: int
    camera: int


def parse_market_name(name: str) -> MarketName | None:
    """Read a base name such as ``0002_c1s1_000451_03.jpg``; None if it is of another kind."""
    match = _MARKET_NAME.match(name)
    return MarketName(int(match[1]), int(match[2])) if match else None


class Folder:
    """A folder of images. One without split folders serves whole as any split."""

    def __init__(self, path: Path) -> None:
        *_, self.root = wrappers(path)
        self.splits = split_folders(self.root)
        self.is_split = bool(self.splits)
        self._check_the_rest()

    def read(self, split: Split, labelled: bool) -> list[Crop]:
        if self.is_split and split not in self.splits:
            names = " or ".join(f"{name}/" for name in SPLIT_FOLDERS[split])
            raise MissingSplit(
                f"{self.root} has no {split} images: there is no folder {names} in it."
            )
        folder = self.splits.get(split, self.root)
        paths = find_images(folder)
        if not paths:
            raise MissingSplit(
                f"{folder} has no {split} images. Files end in {some(SUFFIXES, 11)}."
            )
        if not labelled:
            if _is_market_style(paths):
                return _by_camera_in_name(paths, strict=self.is_split)
            return self._from_tree(folder, paths)
        if not _is_market_style(paths) and self._from_tree(folder, paths)[0].track:
            raise NoIdentities(
                f"The folders in {folder} are not people: they look like a tracker's tracks.\n"
                "Name them in DATASETS.TARGETS. If they are people, list them in a CSV manifest."
            )
        if not _has_person_folders(folder, paths):
            self._check_identity_zero(folder, paths)
            return by_name(paths)
        crops = _by_person(folder, paths)
        asked = self.splits.get("query") if split == "gallery" else None
        if alike := spelt_alike(crops + (_by_person(asked, find_images(asked)) if asked else [])):
            raise UserError(f"In {self.root}, the folders {doubt_about(alike)}")
        return crops

    def _from_tree(self, folder: Path, paths: list[Path]) -> list[Crop]:
        """The folder itself may be the only camera, and its subfolders the tracks."""
        inside, including = _by_level(folder, paths), _by_level(folder.parent, paths)
        if including and including[0].track and not (inside and inside[0].track):
            return including
        return inside or [Crop(str(path)) for path in paths]

    def _check_the_rest(self) -> None:
        """Splits must not be taken for people, nor a camera called train/ for a split."""
        read = [folder.resolve() for folder in self.splits.values()]
        rest = [
            child.name
            for child in _contents(self.root)
            if not any(folder.is_relative_to(child.resolve()) for folder in read)
        ]
        unknown_splits = [name for name in rest if is_split_name(name)]
        if not self.is_split and len(unknown_splits) > 1:
            raise UserError(
                f"In {self.root}, {slashed(unknown_splits)} look like splits.\n"
                "Give the path of one of them, or call them train/, query/ and gallery/."
            )
        if not self.is_split or not rest:
            return
        names = [folder.name for folder in self.splits.values()]
        certain = {"query", "gallery"} <= set(self.splits) or any("_" in name for name in names)
        if not certain and (others := [name for name in rest if name not in unknown_splits]):
            raise UserError(
                f"In {self.root}, {slashed(names)} would be read as a split, and the images of "
                f"{some(others)} left out.\nIf it is a split, give its own path. If it is a camera "
                "or a person, rename it."
            )
        logger.warning(
            "In %s, only %s are read, and not %s.", self.root, slashed(names), some(rest)
        )

    def _check_identity_zero(self, folder: Path, paths: list[Path]) -> None:
        """Market calls its distractors 0000, and other people call their first person so."""
        counts = Counter(name.identity for name in _market_names(paths))
        zeros = counts.pop(DISTRACTOR, 0)
        if not zeros or not counts or folder.name.lower() in SPLIT_FOLDERS["gallery"]:
            return
        if not self._has_zero("query") and (
            JUNK in counts or zeros > _CROWD * max(counts.values()) or self._has_zero("gallery")
        ):
            return
        raise UserError(
            f"{folder} has {zeros:,} images of identity 0, which in Market-style names marks a "
            "distractor, but here looks like a person.\nIf it is one, give it another number. If "
            "not, move these images to the gallery or out of the data."
        )

    def _has_zero(self, split: Split) -> bool:
        return split in self.splits and any(map(is_named_zero, find_images(self.splits[split])))


def wrappers(root: Path) -> Iterator[Path]:
    """`root`, and then each lone folder inside it, such as unpacking an archive leaves."""
    yield root
    if not split_folders(root):
        contents = _contents(root)
        if len(contents) == 1 and contents[0].is_dir():
            yield from wrappers(contents[0])


def split_folders(root: Path) -> dict[Split, Path]:
    children = [child for child in sorted(root.iterdir()) if child.is_dir()]
    folders = {}
    for split, names in SPLIT_FOLDERS.items():
        found = [child for child in children if child.name.lower() in names]
        if len({child.resolve() for child in found}) > 1:
            raise UserError(f"{some(found)} could each be the {split} split. Rename or move one.")
        if found:
            folders[split] = found[0]
    return folders


def is_named_zero(path: str | Path) -> bool:
    name = parse_market_name(Path(path).name)
    return name is not None and name.identity == DISTRACTOR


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


def _contents(root: Path) -> list[Path]:
    """The images in `root` and the folders that hold some, less the links to those."""
    children = [child for child in sorted(root.iterdir()) if holds_images(child)]
    real = root.resolve()
    own = {real / child.name for child in children}

    def is_alias(child: Path) -> bool:
        if not child.is_symlink():
            return False
        target = child.resolve()
        return not own.isdisjoint([target, *target.parents])

    return [child for child in children if not is_alias(child)]


def _is_market_style(paths: Sequence[Path]) -> bool:
    return any(parse_market_name(path.name) for path in paths)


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


def camera_in_name(path: str | Path) -> str | None:
    name = parse_market_name(Path(path).name)
    return str(name.camera) if name else None


def _by_camera_in_name(paths: list[Path], strict: bool) -> list[Crop]:
    crops = [Crop(str(path), None, camera_in_name(path)) for path in paths]
    if unknown := [crop.path for crop in crops if crop.camera is None]:
        if strict and 2 * len(unknown) < len(crops):
            _market_names(paths)
        logger.warning("No camera can be read from the name of %s.", some(unknown, 3))
    return crops


def _by_level(top: Path, paths: list[Path]) -> list[Crop]:
    """With the cameras, clips and tracks that the folders stand for; none if they say nothing."""
    places = {parent: parent.relative_to(top).parts for parent in {path.parent for path in paths}}
    meanings = levels(places.values())
    crops = []
    for path in paths if meanings else ():
        parts = places[path.parent]
        named = dict(zip(meanings, parts, strict=False))
        crop = Crop(str(path), camera=named.get("camera"))
        if "track" in named:
            frame = _FRAME.search(path.name)  # a bare number may count the crops instead
            clip = "/".join(parts[: len(meanings) - 1])
            crop = crop._replace(clip=clip, track=named["track"], frame=frame and int(frame[1]))
        crops.append(crop)
    return crops


def _by_person(folder: Path, paths: list[Path]) -> list[Crop]:
    return [
        Crop(str(path), path.relative_to(folder).parts[0], camera_in_name(path)) for path in paths
    ]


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
    places = {parent.relative_to(folder).parts for parent in {path.parent for path in paths}}
    if cause := why_not_people(places):
        has_splits = any(is_split_name(name) for parts in places for name in parts)
        if all(map(all, names.values())) and not has_splits:
            return False
        raise NoIdentities(
            f"The folders in {folder} are not people: {cause}.\n"
            "Keep one folder per person at the top, or list the images in a CSV manifest. For a "
            "benchmark, give its registered name."
        )
    parsed = [[name for name in group if name] for group in names.values()]
    if all(len({name.identity for name in group}) <= 1 for group in parsed):
        return True
    if len(parsed) == 1 or all(len({name.camera for name in group}) <= 1 for group in parsed):
        return False
    raise NoIdentities(
        f"In {folder} the subfolders and the Market-style file names give different identities.\n"
        "Move the images into one folder to use the names, or list them in a CSV manifest."
    )

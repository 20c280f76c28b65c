"""Public benchmarks in their usual layouts; datasets/README.md shows each.

These classes take the place of fast-reid's of the same name, which read identities from the whole
path, list files unsorted, or have no test split.
"""

import logging
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
from fastreid.data.datasets.bases import ImageDataset

from reidbridge.data.crops import SPLITS, Crop, MissingSplit, NotInstalled, Split
from reidbridge.data.images import find_images
from reidbridge.data.readers.folders import SPLIT_FOLDERS, by_name
from reidbridge.errors import UserError
from reidbridge.registry import DATASET_REGISTRY, entries

logger = logging.getLogger(__name__)

Class = TypeVar("Class", bound=type)


def register(benchmark: Class) -> Class:
    entries(DATASET_REGISTRY)[benchmark.__name__] = benchmark
    return benchmark


class Benchmark(ImageDataset):
    """A fast-reid data set whose splits can be read one at a time."""

    folders: ClassVar[tuple[str, ...]]  # under the root; the first that exists is read
    contents: ClassVar[str]  # of that folder, for the message when something is missing
    signs: ClassVar[tuple[str, ...]] = ()  # patterns that all match in a copy given by its path
    restarts_numbers: ClassVar[bool] = False  # training and test people are both numbered from 0

    def __init__(self, root: str = "datasets", **kwargs: Any) -> None:
        self.dataset_name = type(self).__name__
        super().__init__(*(partial(self._tuples, Path(root), split) for split in SPLITS), **kwargs)

    def _tuples(self, root: Path, split: Split) -> list[tuple[str, Any, Any]]:
        """fast-reid's convention: prefixed text for training, numbers for testing."""
        form: Callable[[str], Any] = f"{self.dataset_name}_{{}}".format if split == "train" else int
        try:
            crops = self.read(root, split)
        except MissingSplit:
            return []
        return [(c.path, form(c.identity or "0"), form(c.camera or "0")) for c in crops]

    @classmethod
    def lies_in(cls, folder: Path) -> bool:
        return bool(cls.signs) and all(any(folder.glob(sign)) for sign in cls.signs)

    @classmethod
    def read(cls, root: Path, split: Split) -> list[Crop]:
        candidates = [root / name for name in cls.folders]
        return cls.read_copy(next(filter(Path.is_dir, candidates), candidates[0]), split)

    @classmethod
    def read_copy(cls, folder: Path, split: Split) -> list[Crop]:
        try:
            return cls.read_split(folder, split)
        except FileNotFoundError as error:
            raise NotInstalled(
                f"{cls.__name__} is not installed: {Path(error.filename).absolute()} is missing.\n"
                f"Expected {folder.absolute()}/{cls.contents}\n"
                "Put it there, or set FASTREID_DATASETS to the folder that holds it."
            ) from error

    @classmethod
    def read_split(cls, folder: Path, split: Split) -> list[Crop]:
        raise NotImplementedError


class MarketLayout(Benchmark):
    contents = "{bounding_box_train,query,bounding_box_test}/0002_c1_*.jpg"
    has_distractors = False

    @classmethod
    def read_split(cls, folder: Path, split: Split) -> list[Crop]:
        return by_name(find_images(folder / SPLIT_FOLDERS[split][0]), cls.has_distractors)


@register
class Market1501(MarketLayout):
    folders = ("Market-1501-v15.09.15", "market1501/Market-1501-v15.09.15", "market1501")
    has_distractors = True


@register
class DukeMTMC(MarketLayout):
    """Withdrawn by its makers; supported for those who hold a copy."""

    folders = ("DukeMTMC-reID", "dukemtmc/DukeMTMC-reID")


@register
class PersonX(MarketLayout):
    folders = ("PersonX", "personx/PersonX")


@register
class UnrealPerson(Benchmark):
    folders = ("UnrealPerson", "unreal")
    contents = "{list_unreal_train.txt,unreal_vX.Y/}"
    signs = ("list_unreal_train.txt",)

    @classmethod
    def read_split(cls, folder: Path, split: Split) -> list[Crop]:
        if split != "train":
            raise MissingSplit("UnrealPerson has training images only, so it cannot be scored.")
        line = r"(.+\.[A-Za-z]+)\s+(\S+)\s+(\S+)"
        rows = _listed(folder / "list_unreal_train.txt", line, "path id camera")
        return [Crop(str(folder / path), identity, camera) for path, identity, camera in rows]


@register
class MSMT17(Benchmark):
    """Trains on the train and val lists together, as both papers do."""

    folders = ("MSMT17_V1", "MSMT17_V2", "msmt17/MSMT17_V1", "msmt17/MSMT17_V2", "MSMT17")
    contents = (
        "{train/,test/,list_train.txt,list_val.txt,list_query.txt,list_gallery.txt}, "
        "or MSMT17_V2 with mask_train_v2/ and mask_test_v2/"
    )
    signs = ("list_*.txt", "*/[0-9][0-9][0-9][0-9]/*_[0-9][0-9][0-9]_[0-9][0-9]_*")
    restarts_numbers = True

    @classmethod
    def read_split(cls, folder: Path, split: Split) -> list[Crop]:
        images = "train" if split == "train" else "test"
        if (folder / f"mask_{images}_v2").is_dir():
            images = f"mask_{images}_v2"
        line = r"((?:.*/)?\d+_\d+_(\d+)_\S+)\s+(\d+)"
        crops = [
            Crop(str(folder / images / path), identity, str(int(camera)))
            for name in (("train", "val") if split == "train" else (split,))
            for path, camera, identity in _listed(folder / f"list_{name}.txt", line, "path id")
        ]
        logger.info("MSMT17 %s: read from %s (V2 has blurred faces).", split, folder.name)
        return crops


@register
class CUHKSYSU(Benchmark):
    """Has no cameras, so the queries count as one and the gallery as another."""

    folders = ("cuhksysu4reid", "cuhk-sysu/CUHK-SYSU/cuhksysu4reid")
    contents = "{train,query,gallery}/{id}_s{scene}_{index}_{hard}.jpg"

    @classmethod
    def read_split(cls, folder: Path, split: Split) -> list[Crop]:
        camera = "2" if split == "gallery" else "1"
        return camera_folder(folder / split, r"(\d+)_", camera)


class TwoCameras(Benchmark):
    """Identities are split by a fixed seed; the first camera queries the second."""

    @classmethod
    def read_split(cls, folder: Path, split: Split) -> list[Crop]:
        crops = cls.read_all(folder)
        paired = cls.paired(crops)
        training = cls.training_identities(paired)
        if split == "train":
            return [crop for crop in crops if crop.identity in training]
        if split == "query":
            testing = set(paired) - training
            return [crop for crop in crops if crop.camera == "1" and crop.identity in testing]
        return [crop for crop in crops if crop.camera == "2" and crop.identity not in training]

    @classmethod
    def read_all(cls, folder: Path) -> list[Crop]:
        raise NotImplementedError

    @classmethod
    def paired(cls, crops: list[Crop]) -> list[str]:
        """The identities that both cameras saw."""
        first, second = ({c.identity for c in crops if c.camera == camera} for camera in "12")
        return sorted(filter(None, first & second), key=int)

    @classmethod
    def training_identities(cls, paired: list[str]) -> set[str]:
        order = np.random.RandomState(0).permutation(len(paired))  # a stream frozen by NEP 19
        return {paired[index] for index in order[: len(paired) // 2]}


@register
class VIPeR(TwoCameras):
    folders = ("VIPeR", "viper/VIPeR")
    contents = "cam_{a,b}/389_90.bmp"

    @classmethod
    def read_all(cls, folder: Path) -> list[Crop]:
        return _camera_pair(folder / "cam_a", folder / "cam_b", r"(\d+)_")


@register
class PRID2011(TwoCameras):
    folders = ("prid_2011", "prid2011/prid_2011")
    contents = "single_shot/cam_{a,b}/person_0001.png"
    signs = ("single_shot/cam_a/person_*", "single_shot/cam_b/person_*")

    @classmethod
    def read_all(cls, folder: Path) -> list[Crop]:
        shots = folder / "single_shot"
        return _camera_pair(shots / "cam_a", shots / "cam_b", r"person_(\d+)")

    @classmethod
    def paired(cls, crops: list[Crop]) -> list[str]:
        """Above 200, the same number is a different person in each camera."""
        return [identity for identity in super().paired(crops) if int(identity) <= 200]


@register
class CUHK01(TwoCameras):
    folders = ("cuhk01", "CUHK01")
    contents = "campus/0001001.png"

    @classmethod
    def read_all(cls, folder: Path) -> list[Crop]:
        return [
            Crop(str(path), str(int(name[1])), "1" if int(name[2]) <= 2 else "2")
            for path, name in named(find_images(folder / "campus"), r"(\d{4})(\d{3})\.")
        ]


@register
class CUHK02(TwoCameras):
    """Identities restart in each camera pair, so pair P's identity i is P * 10,000 + i."""

    folders = ("cuhk02", "CUHK02")
    contents = "Dataset/P{1..5}/cam{1,2}/{id}_*.png"
    signs = tuple(f"Dataset/P{pair}/cam2/[0-9]*_*.png" for pair in range(1, 6))

    @classmethod
    def read_all(cls, folder: Path) -> list[Crop]:
        pairs = {number: folder / "Dataset" / f"P{number}" for number in range(1, 6)}
        return [
            crop._replace(identity=f"{number}{crop.identity:0>4}")
            for number, pair in pairs.items()
            for crop in _camera_pair(pair / "cam1", pair / "cam2", r"(\d+)_")
        ]

    @classmethod
    def read_split(cls, folder: Path, split: Split) -> list[Crop]:
        crops = super().read_split(folder, split)
        return [crop._replace(camera=f"{str(crop.identity)[0]}{crop.camera}") for crop in crops]

    @classmethod
    def training_identities(cls, paired: list[str]) -> set[str]:
        return {identity for identity in paired if not identity.startswith("5")}


def named(paths: Iterable[Path], pattern: str) -> list[tuple[Path, re.Match[str]]]:
    found = []
    for path in paths:
        if not (match := re.match(pattern, path.name)):
            raise UserError(f"{path} is not named like this benchmark's images. Move it away.")
        found.append((path, match))
    return found


def camera_folder(folder: Path, pattern: str, camera: str) -> list[Crop]:
    found = named(find_images(folder), pattern)
    return [Crop(str(path), str(int(name[1])), camera) for path, name in found]


def _camera_pair(first: Path, second: Path, pattern: str) -> list[Crop]:
    return camera_folder(first, pattern, "1") + camera_folder(second, pattern, "2")


def _listed(file: Path, pattern: str, form: str) -> list[tuple[str, ...]]:
    rows = []
    for number, line in enumerate(file.read_text("utf-8-sig").splitlines(), start=1):
        if match := re.fullmatch(pattern, line.strip()):
            rows.append(match.groups())
        elif line.strip():
            raise UserError(f"{file}, line {number}: expected '{form}', found {line!r}.")
    return rows

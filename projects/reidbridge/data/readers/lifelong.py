"""The further sets of the standard lifelong protocol (Pu et al., CVPR 2021)."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import scipy.io

from reidbridge.data.crops import Crop, MissingSplit, Split
from reidbridge.data.images import find_images
from reidbridge.data.readers.benchmarks import (
    CUHK01,
    CUHK02,
    CUHKSYSU,
    PRID2011,
    Benchmark,
    TwoCameras,
    VIPeR,
    camera_folder,
    named,
    register,
)

_FEWEST_IMAGES = 4
_ID_AND_CAMERA = r"(\d+)_(\d+)"


@register
class CUHKSYSUSubset(CUHKSYSU):
    """Trains on the identities that have at least four images."""

    @classmethod
    def read_split(cls, folder: Path, split: Split) -> list[Crop]:
        crops = super().read_split(folder, split)
        images = Counter(crop.identity for crop in crops)
        return [c for c in crops if split != "train" or images[c.identity] >= _FEWEST_IMAGES]


@register
class GRID(Benchmark):
    """The first of its makers' ten splits. The gallery's identity 0 is nobody."""

    folders = ("underground_reid", "grid/underground_reid")
    contents = "{probe/,gallery/,features_and_partitions.mat}"

    @classmethod
    def read_split(cls, folder: Path, split: Split) -> list[Crop]:
        with (folder / "features_and_partitions.mat").open("rb") as file:
            splits = scipy.io.loadmat(file, variable_names=["trainIdxAll"])["trainIdxAll"]
        training = set(map(str, splits[0][0][0][0][2].ravel().astype(int)))
        sides = {"train": ("probe", "gallery"), "query": ("probe",), "gallery": ("gallery",)}
        return [
            crop._replace(identity=None) if crop.identity == "0" else crop
            for side in sides[split]
            for crop in _with_cameras(folder / side)
            if (crop.identity in training) == (split == "train")
        ]


@register
class iLIDS(Benchmark):
    """QMUL's. Of each test identity, one drawn image is the query and another its match."""

    folders = ("i-LIDS_Pedestrian", "ilids/i-LIDS_Pedestrian")
    contents = "Persons/0001001.jpg"

    @classmethod
    def read_split(cls, folder: Path, split: Split) -> list[Crop]:
        people = defaultdict(list)
        for crop in camera_folder(folder / "Persons", r"(\d{4})\d{3}\.", "1"):
            people[str(crop.identity)].append(crop)
        training = TwoCameras.training_identities(list(people))
        if split == "train":
            return [crop for name in people if name in training for crop in people[name]]
        rng, side = np.random.RandomState(0), int(split == "gallery")
        return [
            crops[rng.permutation(len(crops))[side]]._replace(camera=str(side + 1))
            for name, crops in people.items()
            if name not in training and len(crops) > 1
        ]


@register
class SenseReID(Benchmark):
    folders = ("SenseReID", "sensereid/SenseReID", "senseReID")
    contents = "{test_probe,test_gallery}/00001_00.jpg"

    @classmethod
    def read_split(cls, folder: Path, split: Split) -> list[Crop]:
        if split == "train":
            raise MissingSplit("SenseReID is for testing only.")
        return _with_cameras(folder / ("test_probe" if split == "query" else "test_gallery"))


@register
class SevenUnseen(Benchmark):
    """The seven test sets as one, with one gallery, as the protocol's own code scores them."""

    @classmethod
    def read(cls, root: Path, split: Split) -> list[Crop]:
        if split == "train":
            raise MissingSplit("SevenUnseen is for testing only.")
        members = (VIPeR, PRID2011, GRID, iLIDS, CUHK01, CUHK02, SenseReID)
        return [
            Crop(path, identity and f"{number}{identity:0>6}", f"{number}{camera:0>2}")
            for number, member in enumerate(members, start=1)
            for path, identity, camera, *_ in member.read(root, split)
        ]


def _with_cameras(folder: Path) -> list[Crop]:
    found = named(find_images(folder), _ID_AND_CAMERA)
    return [Crop(str(path), str(int(name[1])), str(int(name[2]))) for path, name in found]

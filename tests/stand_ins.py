"""Small trees of drawn people in each benchmark's real layout."""

import itertools
import shutil
import tempfile
from pathlib import Path

import h5py
import numpy as np
import scipy.io
from PIL import Image

from reidbridge.data.readers.generated import SCENES, write_site

TRAIN, TEST, SHOTS = 8, 4, 3
_SPLITS = {"bounding_box_train": "train", "query": "query", "bounding_box_test": "gallery"}
_seeds = itertools.count(100)


def market_style(folder):
    write_site(folder, SCENES["Plaza"]._replace(seed=next(_seeds)), TRAIN, TEST, 2, SHOTS)


def shots():
    """(split, identity, camera, shot, image) of people who are new on each call."""
    with tempfile.TemporaryDirectory() as folder:
        market_style(Path(folder))
        for file in sorted(Path(folder).glob("*/*")):
            identity, camera, shot = file.stem.replace("c", "").split("_")
            with Image.open(file) as image:
                yield _SPLITS[file.parent.name], int(identity), int(camera), int(shot), image.copy()


def put(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def append(path, line):
    with path.open("a") as file:
        print(line, file=file)


def msmt17(folder, train="train", test="test"):
    for split, identity, camera, shot, image in shots():
        number = identity - 1 if split == "train" else identity - 1 - TRAIN
        name = f"{number:04}/{number:04}_{shot:03}_{camera + 9:02}_0303morning_0015_0.jpg"
        put(folder / (train if split == "train" else test) / name, image)
        listed = "val" if split == "train" and shot == 0 else split
        append(folder / f"list_{listed}.txt", f"{name} {number}")


def cuhk03_release(folder):
    """Two camera pairs; three of each camera's five shots are there."""
    (folder / "cuhk03_release").mkdir(parents=True)
    names, labels, splits = [], [], []
    with h5py.File(folder / "cuhk03_release/cuhk-03.mat", "w") as mat:
        absent = mat.create_dataset("absent", data=np.zeros(2, np.uint64)).ref
        people = np.full((2, 10, (TRAIN + TEST) // 2), absent, h5py.ref_dtype)
        for split, identity, camera, shot, image in shots():
            (person, pair), place = divmod(identity - 1, 2), 5 * (camera - 1) + shot
            names.append(f"{pair + 1}_{person + 1:03}_{camera}_{place + 1:02}.png")
            people[pair, place, person] = mat.create_dataset(
                names[-1], data=np.asarray(image).T
            ).ref
            labels.append(identity), splits.append(split)
        pairs = [mat.create_dataset(f"pair{at}", data=pair).ref for at, pair in enumerate(people)]
        mat.create_dataset("detected", data=np.array([pairs], h5py.ref_dtype))
    protocol = {f"{s}_idx": np.flatnonzero(np.array(splits) == s) + 1 for s in _SPLITS.values()}
    protocol |= {"filelist": np.array(names, object), "labels": np.array(labels)}
    scipy.io.savemat(folder / "cuhk03_new_protocol_config_detected.mat", protocol, oned_as="column")


def tracked(site, manifest):
    """A track for each person in each camera. They walk in twos, and nothing lists who is who."""
    lines = ["path,camera,clip,track,frame"]
    for file in sorted((site / "bounding_box_train").iterdir()):
        person, camera, shot = map(int, file.stem.replace("c", "").split("_"))
        lines.append(f"{file},{camera},monday,{person + 3 * camera},{person // 2 * 10 + shot}")
    manifest.write_text("\n".join(lines))
    return manifest


def write_all(root):
    for name in ("Market-1501-v15.09.15", "DukeMTMC-reID", "PersonX", "cuhk03-np/detected"):
        market_style(root / name)
    for name in ("viper", "market", "cuhk03", "prid"):
        market_style(root / "small" / name)
    tracked(root / "small/market", root / "small/tracks.csv")
    gallery = root / "Market-1501-v15.09.15/bounding_box_test"
    for name, file in zip(
        ("-1_c1s1_1_00.jpg", "0000_c1s1_1_00.jpg"), sorted(gallery.iterdir()), strict=False
    ):
        shutil.copy(file, gallery / name)
    msmt17(root / "MSMT17_V1")

    for _, identity, camera, shot, image in shots():
        name = f"unreal_v1.1/images/{identity:03}_c{camera:03}_{shot}.jpg"
        put(root / "UnrealPerson" / name, image)
        append(root / "UnrealPerson/list_unreal_train.txt", f"{name} {identity} {camera}")
    for split, identity, camera, shot, image in shots():
        for folder in (split, "combine"):
            put(root / "cuhksysu4reid" / folder / f"{identity - 1}_s{camera}{shot}_0_0.jpg", image)
    for _, identity, camera, shot, image in shots():
        side = "ab"[camera - 1]
        if shot == 0:
            put(root / f"VIPeR/cam_{side}/{identity:03}_{45 * camera}.bmp", image)
        elif shot == 1:
            number = identity if identity <= TRAIN else 200 + identity
            put(root / f"prid_2011/single_shot/cam_{side}/person_{number:04}.png", image)
    for _, identity, camera, shot, image in shots():
        if shot < 2:
            put(root / f"cuhk01/campus/{identity:04}{2 * camera - 1 + shot:03}.png", image)
    for _, identity, camera, shot, image in shots():
        pair, person = (identity - 1) % 5 + 1, (identity - 1) // 5 + 1
        put(root / f"cuhk02/Dataset/P{pair}/cam{camera}/{person:03}_{shot:05}.png", image)
    unseen_sets(root)


def unseen_sets(root):
    """Where Torchreid and the lifelong protocol's code keep them."""
    grid = root / "grid/underground_reid"
    for _, identity, camera, shot, image in shots():
        if shot == 0 or (shot, camera) == (1, 2):
            name = f"{0 if shot else identity:04}_{camera + 2}_{identity}_1_1_1_1.jpeg"
            put(grid / ("probe", "gallery")[camera - 1] / name, image)
    splits = np.empty((1, 2), object)
    for at in range(2):
        splits[0, at] = {"size": 6, "seed": at, "training": np.arange(1 + at, 13, 2)}
    scipy.io.savemat(grid / "features_and_partitions.mat", {"trainIdxAll": splits})
    for _, identity, camera, shot, image in shots():
        put(
            root / f"ilids/i-LIDS_Pedestrian/Persons/{identity:04}{3 * camera + shot:03}.jpg", image
        )
    for split, identity, camera, shot, image in shots():
        if shot == 0 and (split != "train" or camera == 2):
            side = ("test_probe", "test_gallery")[camera - 1]
            put(root / f"sensereid/SenseReID/{side}/{12 - identity:05}_{camera - 1:02}.jpg", image)

#!/usr/bin/env python
"""Make a target in which nobody crosses: keep each person's images from their busiest camera.

Writes with_cameras.csv and without_cameras.csv, which list the same images and no identities.
"""

import argparse
import csv
from collections import Counter, defaultdict
from pathlib import Path

from reidbridge.data.crops import Crop
from reidbridge.data.readers.catalog import Entry


def in_busiest_camera(crops: list[Crop]) -> list[Crop]:
    seen: dict[str | None, Counter[str | None]] = defaultdict(Counter)
    for crop in crops:
        seen[crop.identity][crop.camera] += 1
    return [crop for crop in crops if crop.camera == seen[crop.identity].most_common(1)[0][0]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a labelled set, as in DATASETS.NAMES")
    parser.add_argument("folder", type=Path, help="a new folder for the manifests")
    args = parser.parse_args()
    crops = in_busiest_camera(Entry(args.data).read("train"))
    rows = [("path", "camera"), *((Path(crop.path).absolute(), crop.camera) for crop in crops)]
    args.folder.mkdir(parents=True)
    for name, columns in (("with_cameras.csv", 2), ("without_cameras.csv", 1)):
        with (args.folder / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(row[:columns] for row in rows)
    print(f"Listed {len(crops):,} images in {args.folder}.")


if __name__ == "__main__":
    main()

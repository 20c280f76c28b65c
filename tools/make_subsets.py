#!/usr/bin/env python
"""Write the CPU protocols' subsets to small/ under FASTREID_DATASETS, in Market-1501's layout.

Needs Market-1501, CUHK03, VIPeR and PRID2011 there. A fold picks other identities.
"""

import argparse
import shutil
from pathlib import Path

from reidbridge import UserError
from reidbridge.data.crops import Crop, Split
from reidbridge.data.readers.catalog import Entry
from reidbridge.data.readers.folders import SPLIT_FOLDERS, parse_market_name


def copy(crop: Crop, subset: Path, split: Split, name: str) -> None:
    folder = subset / SPLIT_FOLDERS[split][0]
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(crop.path, folder / name)


def every_nth_identity(name: str, subset: Path, every: int, fold: int) -> None:
    groups: list[list[Split]] = [["train"], ["query", "gallery"]]
    for group in groups:
        crops = [(split, crop) for split in group for crop in Entry(name).read(split)]
        identities = sorted({crop.identity for _, crop in crops if crop.identity}, key=int)
        kept = set(identities[fold % every :: every])
        for split, crop in crops:
            if crop.identity in kept:
                file = Path(crop.path).name
                prefix = "" if parse_market_name(file) else f"{crop.identity:0>4}_c{crop.camera}_"
                copy(crop, subset, split, prefix + file)


def alternate_identities(name: str, subset: Path, fold: int) -> None:
    """Of a two-camera set: the identities that both saw train and test in turn."""
    entry = Entry(name)
    crops = sorted(entry.read("train") + entry.read("query") + entry.read("gallery"))
    paired = {crop.identity for crop in crops if crop.camera == "1"}
    for camera, test_split in (("1", "query"), ("2", "gallery")):
        for index, crop in enumerate(crop for crop in crops if crop.camera == camera):
            trains = crop.identity in paired and index % 2 == fold % 2
            file = f"{index + 1:04}_c{camera}_00{Path(crop.path).suffix}"
            copy(crop, subset, "train" if trains else test_split, file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fold", type=int, default=0)
    fold, small = parser.parse_args().fold, Entry("Market1501").root / "small"
    if small.exists():
        parser.error(f"{small} exists. Folds must not be mixed, so move it away first.")
    try:
        every_nth_identity("Market1501", small / "market", 5, fold)
        every_nth_identity("CUHK03", small / "cuhk03", 3, fold)
        alternate_identities("VIPeR", small / "viper", fold)
        alternate_identities("PRID2011", small / "prid", fold)
    except UserError as fault:
        shutil.rmtree(small, ignore_errors=True)
        parser.exit(1, f"{fault}\n")
    print(f"Wrote fold {fold} to {small}.")


if __name__ == "__main__":
    main()

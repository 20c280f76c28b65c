"""``reidbridge check`` on a manifest, and on one of ten times the rows."""

import argparse
import io
import tempfile
from functools import partial
from pathlib import Path

from common import hardware, measure
from PIL import Image

from reidbridge.data.readers.catalog import Entry
from reidbridge.data.summary import survey

_FILES_PER_FOLDER = 1000


def write_manifest(root: Path, rows: int) -> Path:
    """A file for each row, since links to one file would count once."""
    picture = io.BytesIO()
    Image.new("RGB", (8, 16)).save(picture, "BMP")
    with (root / "list.csv").open("w") as manifest:
        print("path,identity,camera,split", file=manifest)
        for row in range(rows):
            folder, number = divmod(row, _FILES_PER_FOLDER)
            if not number:
                (root / str(folder)).mkdir()
            (root / f"{folder}/{number}.bmp").write_bytes(picture.getvalue())
            split = "train" if row < rows // 2 else "gallery" if row % 10 else "query"
            print(f"{folder}/{number}.bmp,{row // 20},{row % 6},{split}", file=manifest)
    return root / "list.csv"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    smaller = parser.parse_args().rows
    print(hardware())
    for rows in (smaller, 10 * smaller):
        with tempfile.TemporaryDirectory() as folder:
            entry = Entry(str(write_manifest(Path(folder), rows)))
            checked = measure(partial(survey, entry))
        images = sum(split["images"] for split in checked.result.counts)
        print(f"{rows:,} rows, {images:,} images decoded: {checked}")


if __name__ == "__main__":
    main()

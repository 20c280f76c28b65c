"""Exemplars as image files in the run folder, so that they outlive their site's own folder."""

from pathlib import Path

import numpy as np

from reidbridge.data.crops import Crop
from reidbridge.data.images import read_file
from reidbridge.data.integrity import inspect
from reidbridge.data.pool import Pool
from reidbridge.errors import UserError, some
from reidbridge.files import write_bytes

Exemplar = tuple[str, int, int, int]  # file under exemplars/, classifier row, camera, site


class ExemplarStore:
    """Holds byte-for-byte copies, named by their digest. The index travels in checkpoints."""

    def __init__(self, run: Path) -> None:
        self.folder = run / "exemplars"

    def add(self, site: int, pool: Pool, rows: np.ndarray, classes: np.ndarray) -> list[Exemplar]:
        index = []
        for row, label in zip(rows.tolist(), classes.tolist(), strict=True):
            path = pool.paths[row]
            name = f"site{site + 1}/{pool.digests[row]}{Path(path).suffix.lower()}"
            write_bytes(self.folder / name, read_file(path))
            index.append((name, label, int(pool.cameras[row]), site))
        return index

    def pool(self, index: list[Exemplar]) -> Pool:
        names, labels, cameras, sites = zip(*index, strict=True)
        paths = [str(self.folder / name) for name in names]
        digests = [Path(name).stem for name in names]
        return Pool(paths, digests, np.array(labels), np.array(cameras), np.array(sites))

    def check(self, index: list[Exemplar]) -> None:
        files = [self.folder / name for name, *_ in index]
        outside = [
            f"{file}: outside {self.folder}"
            for file in files
            if file.parent.parent != self.folder or ".." in file.parts[-2:]
        ]
        sound, damaged = inspect([] if outside else [Crop(str(file)) for file in files])
        changed = [f"{crop.path}: changed" for crop in sound if Path(crop.path).stem != crop.digest]
        if faults := outside + damaged + changed:
            raise UserError(
                f"{len(faults)} exemplars of earlier sites cannot be used: {some(faults, 2)}\n"
                "A run can only be continued with its whole exemplars/ folder."
            )

    def copy_from(self, other: "ExemplarStore", index: list[Exemplar]) -> None:
        for name, *_ in index:
            write_bytes(self.folder / name, read_file(other.folder / name))

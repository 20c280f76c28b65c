"""Which image files are sound, and which are the same file."""

import os
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from reidbridge.data.crops import Crop, digest_of
from reidbridge.data.images import DamagedImage, decode, read_file
from reidbridge.errors import UserError

_FILES_PER_TASK = 256


def inspect(crops: Sequence[Crop]) -> tuple[list[Crop], list[str]]:
    """Decode every file. Returns each sound one once, with its digest, and what ails the rest."""
    paths = list(dict.fromkeys(crop.path for crop in crops))
    tasks = [paths[at : at + _FILES_PER_TASK] for at in range(0, len(paths), _FILES_PER_TASK)]
    found: dict[str, str | DamagedImage] = {}
    bar = tqdm(desc="Checking images", total=len(paths), disable=None, leave=False, delay=1)
    with bar, ThreadPoolExecutor(os.cpu_count()) as threads:
        for digests in threads.map(lambda task: {path: _digest(path) for path in task}, tasks):
            found |= digests
            bar.update(len(digests))
    sound = [
        crop._replace(digest=digest)
        for crop in crops
        if isinstance(digest := found[crop.path], str)
    ]
    damaged = [str(fault) for fault in found.values() if not isinstance(fault, str)]
    return _each_file_once(sound), damaged


def _each_file_once(crops: list[Crop]) -> list[Crop]:
    """Links and repeated rows add no image. Equal frames in files of their own all stay."""
    copies = Counter(crop.digest for crop in crops)
    first: dict[tuple[int, int, str], Crop] = {}
    kept = []
    for crop in crops:
        if copies[crop.digest] == 1:
            kept.append(crop)
        elif (earlier := first.get(file := file_of(crop))) is None:
            first[file] = crop
            kept.append(crop)
        elif earlier.identity != crop.identity:
            raise UserError(
                f"One file has two identities: {earlier.path} is {earlier.identity!r}, and "
                f"{crop.path} is {crop.identity!r}.\nRemove the wrong link or row."
            )
    return kept


def file_of(crop: Crop) -> tuple[int, int, str]:
    """The same by any path. The digest is there for file systems that repeat their numbers."""
    status = Path(crop.path).stat()
    return status.st_dev, status.st_ino, crop.digest


def is_unchanged(path: str, digest: str) -> bool:
    """Whether a crop that was read before is still there."""
    return _digest(path) == digest


def _digest(path: str) -> str | DamagedImage:
    try:
        content = read_file(path)
        decode(content, path)
    except DamagedImage as fault:
        return DamagedImage(str(fault))  # without the traceback, which holds the file's bytes
    return digest_of(content)

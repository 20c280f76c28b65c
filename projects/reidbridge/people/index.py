"""The mean embedding of each of a site's tracks, kept in SITE/index/ with a file for each model."""

import json
import logging
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from filelock import FileLock
from tqdm import tqdm

from reidbridge.data.crops import digest_of
from reidbridge.data.images import DamagedImage, load_image, read_file
from reidbridge.data.readers.manifest import SITE_MANIFEST
from reidbridge.deploy.embedder import Embedder
from reidbridge.errors import some
from reidbridge.files import check_version, write_bytes
from reidbridge.people.tracks import Track, read_tracks

logger = logging.getLogger(__name__)

INDEX_VERSION = 1
_TRACKS_AT_ONCE, _ROWS_AT_ONCE = 256, 4096


def index_folder(site: Path) -> Path:
    return site / "index"


def index_path(site: Path, embedder: Embedder) -> Path:
    return index_folder(site) / f"{digest_of(embedder.model_id.encode())}.safetensors"


def site_lock(site: Path, part: str = "people") -> FileLock:
    """Held while a site's people and indexes, or its answers, are made or changed."""
    return FileLock((index_folder(site) / f".{part}.lock").resolve(), is_singleton=True)


class Index:
    """T tracks. Their records stay as lines of JSON until they are needed, so that it opens fast.

    Args:
        rows: [T, D] float16, unit length.
        digests: of each track's crops, so that a track is embedded again if they change.
        manifest: the size and time of the manifest that it was made from.
        guide_width: how many of the last columns are a joined guide's.
    """

    def __init__(
        self,
        rows: np.ndarray,
        lines: list[bytes],
        digests: list[str],
        manifest: str,
        guide_width: int = 0,
    ) -> None:
        self.rows, self.lines, self.digests, self.manifest = rows, lines, digests, manifest
        self.guide_width = guide_width

    def track(self, at: int) -> Track:
        return Track(*json.loads(self.lines[at]))

    @cached_property
    def tracks(self) -> list[Track]:
        return [*map(self.track, range(len(self.lines)))]

    def blocks(self) -> list[slice]:
        """Rows that are few enough to hold in float32."""
        return [slice(at, at + _ROWS_AT_ONCE) for at in range(0, len(self.rows), _ROWS_AT_ONCE)]

    def cosines(self, queries: np.ndarray) -> np.ndarray:
        """[Q, T] for [Q, D] unit-length rows. Scaling ours again undoes most of the rounding."""
        blocks = (unit(self.rows[part].astype(np.float32)) for part in self.blocks())
        return np.hstack([queries @ rows.T for rows in blocks])

    def subset(self, kept: list[int]) -> "Index":
        lines, digests = [self.lines[at] for at in kept], [self.digests[at] for at in kept]
        return Index(self.rows[kept], lines, digests, "", self.guide_width)

    def save(self, path: Path) -> None:
        text = {"tracks": b"\n".join(self.lines), "digests": "\n".join(self.digests).encode()}
        arrays = {name: np.frombuffer(content, np.uint8) for name, content in text.items()}
        metadata = {"format_version": str(INDEX_VERSION), "manifest": self.manifest}
        metadata["guide_width"] = str(self.guide_width)
        write_bytes(path, safetensors.numpy.save(arrays | {"rows": self.rows}, metadata))

    @classmethod
    def read(cls, path: Path) -> "Index | None":
        """None for a file that is missing or damaged, which the crops can replace."""
        with (
            suppress(FileNotFoundError, safetensors.SafetensorError),
            safetensors.safe_open(path, "numpy") as file,
        ):
            check_version(int(file.metadata()["format_version"]), INDEX_VERSION, path)
            lines, digests = (file.get_tensor(name).tobytes() for name in ("tracks", "digests"))
            rows, manifest = file.get_tensor("rows"), file.metadata()["manifest"]
            guide_width = int(file.metadata().get("guide_width", 0))
            return cls(rows, lines.splitlines(), digests.decode().split(), manifest, guide_width)
        return None


def stored_indexes(site: Path) -> list[Path]:
    """Every model's, the newest first."""
    files = index_folder(site).glob("*.safetensors")
    return sorted(files, key=lambda file: -file.stat().st_mtime_ns)


def index_of(site: Path, embedder: Embedder, check_crops: bool = True) -> Index:
    """The model's index, after embedding the tracks that it lacks.

    Args:
        check_crops: read the crops even if the manifest is unchanged.
    """
    path = index_path(site, embedder)
    if not check_crops and (old := Index.read(path)) and old.manifest == _stamp(site):
        return old
    with site_lock(site):
        old, stamp = Index.read(path), _stamp(site)
        index = _updated(old, site, embedder, stamp)
        if not old or (old.manifest, old.lines, old.digests) != (stamp, index.lines, index.digests):
            del old
            index.save(path)
    return index


def _stamp(site: Path) -> str:
    status = (site / SITE_MANIFEST).stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def _updated(old: Index | None, site: Path, embedder: Embedder, stamp: str) -> Index:
    tracks = read_tracks(site)
    known = {digest: at for at, digest in enumerate(old.digests)} if old else {}
    rows = np.zeros((len(tracks), embedder.runtime.width), np.float16)
    digests, new, faults = [], [], list[str]()
    for at, track in enumerate(tqdm(tracks, "Reading crops", disable=None, leave=False, delay=1)):
        digests.append(_digest(site, track, faults, decode=False))
        if digests[at] not in known:
            digests[at] = _digest(site, track, faults, decode=True)
        if old and digests[at] in known:
            rows[at] = old.rows[known[digests[at]]]
        elif track.crops:
            new.append(at)
    if faults:
        logger.warning("%d damaged or missing crops left out: %s", len(faults), some(faults, 3))
    if new:
        logger.info("Embedding %s new tracks.", f"{len(new):,}")
    starts = range(0, len(new), _TRACKS_AT_ONCE)
    for start in tqdm(starts, "Embedding tracks", disable=None, leave=False, delay=1):
        part = new[start : start + _TRACKS_AT_ONCE]
        rows[part] = _mean_rows(
            embedder, [[site / crop for crop in tracks[at].crops] for at in part]
        )
    lines = [json.dumps(track).encode() for track in tracks]
    index = Index(rows, lines, digests, stamp, embedder.runtime.guide_width)
    if all(track.crops for track in tracks):
        index.tracks = tracks
        return index
    return index.subset([at for at, track in enumerate(tracks) if track.crops])


def _digest(site: Path, track: Track, faults: list[str], decode: bool) -> str:
    """Of the track's crops. Those that cannot be read are taken out of it."""
    contents = []
    for crop in [*track.crops]:
        try:
            if decode:
                load_image(site / crop)
            contents.append(read_file(site / crop))
        except DamagedImage as fault:
            faults.append(str(fault))
            track.crops.remove(crop)
    return digest_of(b"".join(contents))


def _mean_rows(embedder: Embedder, tracks: list[list[Path]]) -> np.ndarray:
    rows = embedder([crop for crops in tracks for crop in crops])
    return unit(np.add.reduceat(rows, np.cumsum([0, *map(len, tracks[:-1])])))


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.sqrt(np.einsum("nd,nd->n", rows, rows)).clip(1e-12)[:, None]

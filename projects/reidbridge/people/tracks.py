"""A site's tracks, as its manifest lists them."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reidbridge.data.answers import TrackKey, track_key
from reidbridge.data.crops import numbered
from reidbridge.data.readers.identities import plain
from reidbridge.data.readers.manifest import SITE_MANIFEST, Manifest, manifest_of
from reidbridge.errors import UserError

EMBEDDED, SHOWN = 8, 4  # crops of a track
MAX_PAIRS_TOGETHER = 10_000_000


class Track(NamedTuple):
    camera: str
    clip: str
    track: str  # for a crop that has no track, its path
    first_frame: int | None
    last_frame: int | None
    start: str
    end: str
    crops: list[str]  # an even sample in the order of time, relative to the site if inside it

    @property
    def key(self) -> TrackKey:
        return track_key(self.camera, self.clip, self.track)

    @property
    def shown(self) -> list[str]:
        return _evenly(self.crops, SHOWN)


def site_of(path: Path) -> Path:
    """The folder, given it or its manifest."""
    manifest = manifest_of(path.expanduser())
    if manifest.name != SITE_MANIFEST or not manifest.is_file():
        raise UserError(
            f"{path} is not a site: it has no {SITE_MANIFEST}.\n"
            "Make one with reidbridge track or reidbridge crop."
        )
    return manifest.parent


def read_tracks(site: Path) -> list[Track]:
    """In the manifest's order. Where it gives no first and last frame, the crops' serve."""
    manifest, inside = Manifest(site / SITE_MANIFEST), f"{site.absolute()}/"
    spans = [manifest.column(name) for name in ("first_frame", "last_frame", "start", "end")]
    about: dict[TrackKey, list[str]] = {}
    crops: dict[TrackKey, list[tuple[int, str]]] = defaultdict(list)
    for row, cells in manifest.parsed():
        camera, clip, track = row.track_name(manifest.path)
        if (key := track_key(camera, clip, track)) not in about:
            about[key] = [camera, clip, track, *("" if at is None else cells[at] for at in spans)]
        frame = manifest.frame_of(row)
        crops[key].append((-1 if frame is None else frame, row.crop.path.removeprefix(inside)))
    return [_track(cells, sorted(set(crops.pop(key)))) for key, cells in about.items()]


def _track(cells: list[str], crops: list[tuple[int, str]]) -> Track:
    camera, clip, track, *ends, start, end = cells
    frames = [frame for frame, _ in crops if frame >= 0]
    frames += [int(number) for number in map(plain, ends) if number.isdecimal()]
    span = min(frames, default=None), max(frames, default=None)
    return Track(camera, clip, track, *span, start, end, _evenly([p for _, p in crops], EMBEDDED))


def _evenly(items: list[str], most: int) -> list[str]:
    count = min(most, len(items))
    return [items[(2 * at + 1) * len(items) // (2 * count)] for at in range(count)]


def cameras_of(tracks: Sequence[Track]) -> np.ndarray:
    return numbered(track.camera for track in tracks)


def seen_together(tracks: Sequence[Track]) -> np.ndarray:
    """[K, 2] tracks of one recording whose frames overlap, and which are therefore two people."""
    timed = [at for at, track in enumerate(tracks) if track.first_frame is not None]
    clips = numbered((tracks[at].camera, tracks[at].clip) for at in timed)
    frames = np.array([tracks[at][3:5] for at in timed], float).reshape(-1, 2)
    ranks = np.unique(frames, return_inverse=True)[1].reshape(-1, 2)
    first, last = (ranks + clips[:, None] * frames.size).T  # the recordings, one after another
    order = first.argsort(kind="stable")
    later = np.searchsorted(first[order], last[order], "right") - np.arange(1, len(order) + 1)
    if later.sum() > MAX_PAIRS_TOGETHER:
        raise UserError(
            f"More than the limit of {MAX_PAIRS_TOGETHER:,} pairs of tracks share a frame.\n"
            "Frames count within a clip: give each recording its own in the clip column."
        )
    left = np.repeat(np.arange(len(order)), later)
    right = left + 1 + np.arange(len(left)) - np.repeat(later.cumsum() - later, later)
    return np.array(timed, np.int64)[order][np.stack([left, right], 1)]

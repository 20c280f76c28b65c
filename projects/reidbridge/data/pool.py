"""The images that one half of a batch is drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reidbridge.data.constraints import Constraints
from reidbridge.data.crops import Crop, digest_of, numbered
from reidbridge.data.tracks import Tracks


class Listed(NamedTuple):
    """A row of a pool, as checkpoints keep it. One that was forgotten has no path and no digest."""

    path: str
    digest: str
    label: int
    camera: int
    track: int
    moment: int


@dataclass(frozen=True)
class Pool:
    """N images; each array is [N] int64."""

    paths: list[str]
    digests: list[str]
    labels: np.ndarray  # from 0, or all -1 when unlabelled
    cameras: np.ndarray  # from 0; unknown cameras count as one
    origins: np.ndarray  # the entry or site that each image came from
    tracks: Tracks | None = None  # if a tracker followed any of them
    people: tuple[tuple[str, str], ...] = ()  # the entry and identity behind each label
    known: Constraints | None = None  # what answers say of unlabelled images

    @classmethod
    def of(cls, entries: Sequence[Sequence[Crop]], names: Sequence[str] = ()) -> "Pool":
        """Join entries. The same identity or camera name in two of them is not the same thing."""
        rows = [(origin, crop) for origin, crops in enumerate(entries) for crop in crops]
        people = [(origin, crop.identity) if crop.identity else None for origin, crop in rows]
        labelled = filter(None, dict.fromkeys(people)) if names else ()
        return cls(
            paths=[crop.path for _, crop in rows],
            digests=[crop.digest for _, crop in rows],
            labels=numbered(people),
            cameras=numbered((origin, crop.camera) for origin, crop in rows),
            origins=np.array([origin for origin, _ in rows], np.int64),
            tracks=Tracks.of(
                [(origin, crop.camera, crop.clip) for origin, crop in rows],
                [crop.track for _, crop in rows],
                [crop.frame for _, crop in rows],
            ),
            people=tuple((names[origin], identity) for origin, identity in labelled),
        )

    @classmethod
    def from_listing(cls, listing: Sequence[Listed]) -> "Pool":
        paths, digests, *columns = zip(*listing, strict=True)
        labels, cameras, tracks, moments = map(np.array, columns)
        pool = cls([*paths], [*digests], labels, cameras, 0 * labels, Tracks(tracks, moments))
        return pool.subset(np.arange(len(pool)))

    def listing(self, labels: np.ndarray | None = None) -> list[Listed]:
        tracks = self.tracks or Tracks(*np.full((2, len(self)), -1))
        columns = self.labels if labels is None else labels, self.cameras, *vars(tracks).values()
        rows = zip(self.paths, self.digests, *(c.tolist() for c in columns), strict=True)
        return [Listed(path if digest else "", digest, *rest) for path, digest, *rest in rows]

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def classes(self) -> int:
        """The classifier rows that the labels take up."""
        return int(self.labels.max()) + 1

    @property
    def labelled(self) -> bool:
        return self.classes > 0

    @property
    def pictures(self) -> str:
        """A digest of the images, whatever their files are called."""
        return digest_of("".join(self.digests).encode())

    @property
    def fingerprint(self) -> str:
        """A digest of the images with their labels, cameras and tracks."""
        arrays = [self.labels, self.cameras, *(vars(self.tracks).values() if self.tracks else ())]
        return digest_of(b"".join([self.pictures.encode(), *(a.tobytes() for a in arrays)]))

    def subset(self, rows: np.ndarray) -> "Pool":
        """With cameras and tracks numbered anew."""
        return Pool(
            [self.paths[row] for row in rows],
            [self.digests[row] for row in rows],
            self.labels[rows],
            numbered(self.cameras[rows].tolist()),
            self.origins[rows],
            self.tracks and self.tracks.subset(rows),
            self.people,
            self.known and self.known.subset(rows),
        )


def limit_identities(crops: list[Crop], most: int) -> list[Crop]:
    """The crops of the first `most` identities, numbers in numeric order; 0 keeps all."""
    identities = sorted({crop.identity or "" for crop in crops}, key=lambda name: (len(name), name))
    kept = set(identities[: most or None])
    return [crop for crop in crops if crop.identity in kept]

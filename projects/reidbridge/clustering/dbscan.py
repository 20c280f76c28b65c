"""DBSCAN on the Jaccard distance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from fastreid.config import CfgNode
from fastreid.utils import comm
from torch import Tensor

from reidbridge.clustering import crossing, crowds, graph, jaccard
from reidbridge.clustering.linking import Pieces
from reidbridge.clustering.neighbours import approximate_neighbours, exact_neighbours
from reidbridge.data.readers.identities import track_name
from reidbridge.data.tracks import Tracks
from reidbridge.errors import UserError
from reidbridge.registry import CLUSTERER_REGISTRY

APPROXIMATE_ABOVE = 100_000
# As the radius grows, clusters first form and then merge. Below these, settled ones only split.
_RADII = (0.45, 0.5, 0.55, 0.6)
_FEW_UNMATCHED = 0.1

Column = Tensor | np.ndarray | Sequence[Any]


@torch.no_grad()
def pseudo_labels(
    features: Tensor | np.ndarray,
    cameras: Column | None = None,
    *,
    tracks: Tracks | Column | None = None,
    frames: Column | None = None,
    eps: float = 0.6,
    min_samples: int = 4,
    k1: int = 30,
    k2: int = 6,
    centre: bool = False,
    camera_aware: bool = True,
    assume_crossing: bool = False,
    approximate: bool | None = None,
    distributed: bool = False,
) -> np.ndarray:
    """Cluster embeddings into identities.

    Cameras count only where the features show that people cross them. Without such evidence the
    labels are exactly those of `cameras=None`.

    Args:
        features: [N, D]; scaled to unit length here. A tensor is searched on its own device.
        cameras: [N] names or numbers. One camera for all counts as none.
        tracks: [N] names, which count within their camera, with None or -1 for no track; or a
            pool's `tracks`. A track gets one label, unless it seems to pass to someone else.
        frames: [N] numbers for those names. Two tracks in one frame never get the same label.
        eps, min_samples: DBSCAN's radius and the points within it that make a core point. With
            an `eps` of 0, the radius from 0.45 to 0.6 that gives the most clusters is taken.
        k1, k2: the neighbours that encode a point, and those averaged into it. The camera-aware
            distance has its own: 5 and 2 in the point's camera, 20 and 4 in the others.
        centre: subtract each camera's mean feature, among the cameras that people cross.
        camera_aware: do that, and use the camera-aware distance if nearly everybody crosses.
        assume_crossing: apply each of those two as published, to all cameras and without evidence.
        approximate: search with faiss's inverted file. The default on a CPU, above 100,000 rows.
        distributed: share the search among the ranks, which must all make the same call.

    Returns:
        [N] int64 labels from 0, and -1 for outliers.
    """
    if not 0 <= eps < 1 or min(min_samples, k1, k2) < 1:
        raise UserError("eps must lie between 0 and 1, and min_samples, k1 and k2 be at least 1.")
    radii = [eps] if eps else _RADII
    points = _unit_rows(features)
    codes = _camera_codes(cameras, points)
    if not len(points):
        return np.empty(0, np.int64)
    pieces = _pieces(points, codes, tracks, frames, distributed)
    if pieces:
        points, codes = pieces.rows, _camera_codes(pieces.cameras, pieces.rows)
    if assume_crossing and centre and codes is not None:
        points = crossing.centred(points, codes)
    kept, stand_ins = crowds.without_copies(points, max(k1 + 1, min_samples))
    if len(kept) < len(points):
        points = points[kept]
        codes = None if codes is None else _camera_codes(codes[kept], points)
    if approximate is None:
        approximate = len(points) > APPROXIMATE_ABOVE and points.is_cpu
    search = approximate_neighbours if approximate else exact_neighbours

    def view(points: Tensor, cameras: Tensor | None = None) -> graph.View:
        if cameras is None:
            found = search(points, [max(k1 + 1, k2)], None, distributed)
            return graph.View(points, jaccard.encode(points, found, k1, k2), found.lists[0][:, :k2])
        found = search(points, jaccard.CAMERA_LIST_SIZES, cameras, distributed)
        encoding = jaccard.encode_by_camera(points, found)
        return graph.View(points, encoding, jaccard.averaged_by_camera(found))

    owners, survey = pieces.owners[kept] if pieces else None, None
    if assume_crossing or codes is None or not (centre or camera_aware):
        labels = graph.clusters(view(points, codes if camera_aware else None), radii, min_samples)
    elif not (survey := _agreed_survey(points, codes, owners, distributed)).anywhere:
        labels = graph.clusters(view(points), radii, min_samples)
    elif camera_aware and survey.by_nearly_all and (survey.own_camera_first or pieces):
        labels = graph.clusters(view(crossing.centred(points, codes), codes), radii, min_samples)
    else:
        aligned = crossing.aligned(points, codes, survey.networks)
        labels = graph.reconciled_clusters(view(points), view(aligned), radii, min_samples)
    if pieces is None:
        return labels[stand_ins]
    most_cross = bool(survey and survey.anywhere and survey.unmatched <= _FEW_UNMATCHED)
    return pieces.labels(labels[stand_ins], most_cross or assume_crossing)


def _pieces(
    points: Tensor,
    codes: Tensor | None,
    tracks: Tracks | Column | None,
    frames: Column | None,
    distributed: bool,
) -> Pieces | None:
    cameras = np.zeros(len(points), np.int64) if codes is None else codes.cpu().numpy()
    if frames is not None and (tracks is None or isinstance(tracks, Tracks)):
        raise UserError("frames need a track's name for each row, in tracks.")
    if tracks is not None and not isinstance(tracks, Tracks):
        names = _column(tracks, "tracks", points).astype(str).tolist()
        times = [None] * len(points) if frames is None else _column(frames, "frames", points)
        tracks = Tracks.of(cameras.tolist(), [*map(track_name, names)], list(times))
    return Pieces(points, cameras, tracks, distributed) if tracks else None


def _agreed_survey(
    points: Tensor, cameras: Tensor, owners: np.ndarray | None, distributed: bool
) -> crossing.Crossing:
    """The first rank's, since all must go on to the same search whatever their rounding.

    Of a track, one row is looked at: the others would pass for a second sighting.
    """
    if owners is not None:
        rows = np.unique(owners, return_index=True)[1]
        points, cameras = points[rows], cameras[rows]
    found = crossing.survey(points, cameras)
    return comm.all_gather(found)[0] if distributed else found


def _unit_rows(features: Tensor | np.ndarray) -> Tensor:
    if not isinstance(features, Tensor):
        features = torch.from_numpy(np.require(features, np.float32, ["C", "W"]))
    if features.ndim != 2:
        raise UserError(f"features must be [N, D], not {list(features.shape)}.")
    lengths = features.float().norm(dim=1, keepdim=True)
    if not lengths.isfinite().all():
        raise UserError("features hold NaN or infinity; the model that made them has diverged.")
    return features.float() / lengths.clamp_min(1e-12)


def _column(values: Column, name: str, points: Tensor) -> np.ndarray:
    found = np.asarray(values.cpu() if isinstance(values, Tensor) else values)
    if found.shape != (len(points),):
        raise UserError(f"{name} must name one {name[:-1]} for each of the {len(points)} rows.")
    return found


def _camera_codes(cameras: Column | None, points: Tensor) -> Tensor | None:
    if cameras is None:
        return None
    names = _column(cameras, "cameras", points).astype(str)
    distinct, codes = np.unique(names, return_inverse=True)
    return torch.from_numpy(codes).to(points.device) if len(distinct) > 1 else None


@CLUSTERER_REGISTRY.register()
class JaccardDBSCAN:
    """`pseudo_labels` with the keys under CLUSTER."""

    def __init__(self, cfg: CfgNode) -> None:
        self.options = cfg.CLUSTER

    def __call__(
        self, features: Tensor, cameras: np.ndarray | None, tracks: Tracks | None = None
    ) -> np.ndarray:
        options = self.options
        return pseudo_labels(
            features,
            cameras,
            tracks=tracks,
            eps=options.EPS,
            min_samples=options.MIN_SAMPLES,
            k1=options.K1,
            k2=options.K2,
            centre=options.CENTRE_CAMERAS,
            camera_aware=options.CAMERA_AWARE,
            assume_crossing=options.ASSUME_CROSSING,
            distributed=True,
        )

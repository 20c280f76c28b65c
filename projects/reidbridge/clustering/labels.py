"""DBSCAN on the Jaccard distance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from fastreid.config import CfgNode, configurable
from scipy import sparse
from sklearn.cluster import DBSCAN
from torch import Tensor

from reidbridge.clustering import jaccard
from reidbridge.clustering.neighbours import approximate_neighbours, exact_neighbours
from reidbridge.errors import UserError
from reidbridge.registry import CLUSTERER_REGISTRY

APPROXIMATE_ABOVE = 100_000


@torch.no_grad()
def pseudo_labels(
    features: Tensor | np.ndarray,
    cameras: Tensor | np.ndarray | Sequence[Any] | None = None,
    *,
    eps: float = 0.6,
    min_samples: int = 4,
    k1: int = 30,
    k2: int = 6,
    centre: bool = False,
    camera_aware: bool = True,
    approximate: bool | None = None,
    distributed: bool = False,
) -> np.ndarray:
    """Cluster embeddings into identities.

    Args:
        features: [N, D]; scaled to unit length here. A tensor is searched on its own device.
        cameras: [N] names or numbers. One camera for all counts as none.
        eps, min_samples: DBSCAN's radius and the points within it that make a core point.
        k1, k2: the neighbours that encode a point, and those averaged into it. The camera-aware
            distance has its own: 5 and 2 in the point's camera, 20 and 4 in the others.
        centre: first subtract each camera's mean feature.
        camera_aware: use the camera-aware distance when there are cameras.
        approximate: search with faiss's inverted file. The default is above 100,000 rows.
        distributed: share the search among the ranks, which must all make the same call.

    Returns:
        [N] int64 labels from 0, and -1 for outliers.
    """
    if not 0 < eps < 1 or min(min_samples, k1, k2) < 1:
        raise UserError("eps must lie between 0 and 1, and min_samples, k1 and k2 be at least 1.")
    points = _unit_rows(features)
    codes = _camera_codes(cameras, points)
    if not len(points):
        return np.empty(0, np.int64)
    if centre and codes is not None:
        points = _centre(points, codes)
    kept, stand_ins = _thin_out_copies(points, max(k1 + 1, min_samples))
    if len(kept) < len(points):
        points, codes = points[kept], None if codes is None else codes[kept]

    if approximate is None:
        approximate = len(points) > APPROXIMATE_ABOVE
    search = approximate_neighbours if approximate else exact_neighbours
    if camera_aware and codes is not None:
        neighbours = search(points, jaccard.CAMERA_LIST_SIZES, codes, distributed)
        encoding = jaccard.encode_by_camera(points, neighbours)
    else:
        neighbours = search(points, [max(k1 + 1, k2)], None, distributed)
        encoding = jaccard.encode(points, neighbours, k1, k2)
    return _dbscan(encoding, eps, min_samples)[stand_ins]


def _unit_rows(features: Tensor | np.ndarray) -> Tensor:
    if not isinstance(features, Tensor):
        features = torch.from_numpy(np.require(features, np.float32, ["C", "W"]))
    if features.ndim != 2:
        raise UserError(f"features must be [N, D], not {list(features.shape)}.")
    lengths = features.float().norm(dim=1, keepdim=True)
    if not lengths.isfinite().all():
        raise UserError("features hold NaN or infinity; the model that made them has diverged.")
    return features.float() / lengths.clamp_min(1e-12)


def _camera_codes(cameras: Any, points: Tensor) -> Tensor | None:
    if cameras is None:
        return None
    names = np.asarray(cameras.cpu() if isinstance(cameras, Tensor) else cameras)
    if names.shape != (len(points),):
        raise UserError(f"cameras must name one camera for each of the {len(points)} rows.")
    distinct, codes = np.unique(names.astype(str), return_inverse=True)
    return torch.from_numpy(codes).to(points.device) if len(distinct) > 1 else None


def _centre(points: Tensor, cameras: Tensor) -> Tensor:
    counts = cameras.bincount()[:, None]
    sums = points.new_zeros(len(counts), points.shape[1])
    # index_put_ adds in a fixed order on a GPU, index_add_ on a CPU, and all ranks must agree.
    if points.is_cuda:
        sums.index_put_((cameras,), points, accumulate=True)
    else:
        sums.index_add_(0, cameras, points)
    means = torch.where(counts > 1, sums / counts, 0)
    return F.normalize(points - means[cameras])


def _thin_out_copies(points: Tensor, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Keep `most` of any identical rows, since M copies would make M² close pairs.

    Returns the kept rows, and for every row the place among them of itself or a copy.
    """
    probes = torch.randn(points.shape[1], 2, generator=torch.Generator().manual_seed(0))
    keys = (points @ probes.to(points.device)).cpu().numpy().view(np.int64)[:, 0]
    order = keys.argsort(kind="stable")
    first_copy = np.searchsorted(keys[order], keys[order])
    surplus = np.arange(len(keys)) - first_copy >= most
    stand_ins = np.arange(len(keys))
    stand_ins[order[surplus]] = order[first_copy[surplus]]
    return np.unique(stand_ins, return_inverse=True)


def _dbscan(encoding: sparse.csr_array, eps: float, min_samples: int) -> np.ndarray:
    pairs = [np.stack(chunk[:2]) for chunk in jaccard.close_pairs(encoding, within=eps)]
    rows, columns = np.hstack([np.empty((2, 0), np.int32), *pairs])
    # Only pairs within eps are stored, so any length below the radius serves.
    edges = sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), encoding.shape)
    graph = edges + edges.T + sparse.identity(encoding.shape[0], np.float32, "csr")
    return DBSCAN(2.0, min_samples=min_samples, metric="precomputed").fit_predict(graph)


@CLUSTERER_REGISTRY.register()
class JaccardDBSCAN:
    """`pseudo_labels` with the keys under CLUSTER. Every rank calls a clusterer alike."""

    @configurable
    def __init__(self, **options: Any) -> None:
        self.options = options

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        return {
            "eps": cfg.CLUSTER.EPS,
            "min_samples": cfg.CLUSTER.MIN_SAMPLES,
            "k1": cfg.CLUSTER.K1,
            "k2": cfg.CLUSTER.K2,
            "centre": cfg.CLUSTER.CENTRE_CAMERAS,
            "camera_aware": cfg.CLUSTER.CAMERA_AWARE,
        }

    def __call__(self, features: Tensor, cameras: np.ndarray | None) -> np.ndarray:
        return pseudo_labels(features, cameras, distributed=True, **self.options)

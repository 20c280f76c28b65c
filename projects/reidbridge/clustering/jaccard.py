"""The k-reciprocal Jaccard distance and its camera-aware form, on sparse matrices.

Each point is encoded as weights V, summing to 1, on about a hundred others. With
m = sum(min(V_i, V_j)), the distance of two points is 1 - m / (2 - m).
See Zhong et al., CVPR 2017, and Chen et al., CVPR 2024.
"""

import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from reidbridge.clustering.neighbours import Neighbours

CAMERA_LIST_SIZES = [5 + 1, 20 + 1]  # own camera, other cameras
_CAMERA_AVERAGED = [2, 4]
_ROWS_PER_CHUNK = 512
_PAIRS_PER_CHUNK = 16384

Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]


def encode(features: Tensor, neighbours: Neighbours, k1: int, k2: int) -> sparse.csr_array:
    """The [N, N] k-reciprocal encoding of unit-length features, as IDM's authors compute it."""
    (nearest,) = neighbours.lists
    support = expanded_mutual(nearest[:, : k1 + 1], round(k1 / 2) + 1)
    farthest = np.maximum(2 - 2 * neighbours.lowest_cosine, 1e-12)
    return average(weigh(features, support, farthest), nearest[:, :k2])


def encode_by_camera(features: Tensor, neighbours: Neighbours) -> sparse.csr_array:
    """The [N, N] camera-aware encoding, which gives other cameras a fixed share of each list."""
    own, other = neighbours.lists
    weights = weigh(features, _mutual(own) + _mutual(other))
    return average(weights, averaged_by_camera(neighbours))


def averaged_by_camera(neighbours: Neighbours) -> np.ndarray:
    """The [N, 6] rows that the camera-aware encoding averages."""
    own, other = neighbours.lists
    return np.hstack([own[:, : _CAMERA_AVERAGED[0]], other[:, : _CAMERA_AVERAGED[1]]])


def expanded_mutual(nearest: np.ndarray, half_size: int) -> sparse.csr_array:
    """R*: mutual neighbours, joined by each one's shorter list if over 2/3 of it is among them."""
    mutual, half = _mutual(nearest), _mutual(nearest[:, :half_size])
    shared = sparse.csr_array((mutual @ half).multiply(mutual))
    shared.data = (3 * shared.data > 2 * half.sum(1)[shared.indices]).astype(np.float32)
    shared.eliminate_zeros()
    return mutual + shared @ half


def weigh(
    features: Tensor, support: sparse.csr_array, scale: np.ndarray | None = None
) -> sparse.csr_array:
    """exp(-squared distance / the row's scale) on the entries of `support`, rows summing to 1."""
    distances = np.maximum(2 - 2 * cosines_at(features, support), 0)
    if scale is not None:
        distances /= np.repeat(scale, np.diff(support.indptr))
    weights = sparse.csr_array((np.exp(-distances), support.indices, support.indptr), support.shape)
    return _rows_summing_to_one(weights)


def cosines_at(features: Tensor, support: sparse.csr_array) -> np.ndarray:
    """The cosine for each entry of `support`, which is sorted in place."""
    support.sort_indices()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # torch announces that CSR tensors are new
        pattern = torch.sparse_csr_tensor(
            support.indptr, support.indices, support.data, support.shape, device=features.device
        )
        cosines = torch.sparse.sampled_addmm(pattern, features, features.T, beta=0).values()
    return cosines.cpu().numpy()


def average(weights: sparse.csr_array, nearest: np.ndarray) -> sparse.csr_array:
    """Local query expansion: each row becomes the mean of its listed neighbours' rows."""
    averaged = _rows_summing_to_one(adjacency(nearest)) @ weights
    averaged.sort_indices()
    return averaged


def close_pairs(
    left: sparse.csr_array, right: sparse.csr_array | None = None, within: float = 1.0
) -> Iterator[Pairs]:
    """Yield (rows, columns, distances) of the overlapping pairs at most `within` apart.

    Without `right`, the pairs are among the rows of `left`, each given once.
    Since min(a, b) <= sqrt(a b), one sparse product rules out nearly every pair. A row's lightest
    weights cannot make a pair close alone, so they skip the product and count as shared in full.
    """
    least_overlap = 2 * (1 - within) / (2 - within)
    others = left if right is None else right
    roots = others.sqrt().T.tocsr()

    def of_chunk(start: int) -> list[Pairs]:
        heavy, left_out = _without_lightest(left[start : start + _ROWS_PER_CHUNK], least_overlap)
        bounds = heavy.sqrt() @ roots
        needed = np.repeat(least_overlap - left_out - 1e-5, np.diff(bounds.indptr))
        possible = np.flatnonzero(bounds.data >= needed)
        firsts = start + np.searchsorted(bounds.indptr, possible, "right") - 1
        candidates = np.stack([firsts, bounds.indices[possible]], dtype=np.int32)
        if right is None:
            candidates = candidates[:, candidates[0] < candidates[1]]
        found = []
        for first in range(0, candidates.shape[1], _PAIRS_PER_CHUNK):
            rows, columns = candidates[:, first : first + _PAIRS_PER_CHUNK]
            overlap = left[rows].minimum(others[columns]).sum(1)
            distances = np.maximum(0, 1 - overlap / (2 - overlap))
            close = distances <= within
            found.append((rows[close], columns[close], distances[close]))
        return found

    with ThreadPoolExecutor(torch.get_num_threads()) as threads:  # scipy releases the GIL
        for found in threads.map(of_chunk, range(0, left.shape[0], _ROWS_PER_CHUNK)):
            yield from found


def _without_lightest(rows: sparse.csr_array, mass: float) -> tuple[sparse.csr_array, np.ndarray]:
    """The rows less their smallest entries, and the sum that each lost, which is under `mass`."""
    counts, heavy = np.diff(rows.indptr), rows.copy()
    heavy.data[heavy.data * np.repeat(counts, counts) < mass] = 0
    heavy.eliminate_zeros()
    return heavy, rows.sum(1) - heavy.sum(1)


def adjacency(lists: np.ndarray) -> sparse.csr_array:
    """[N, N] ones where a row's list names the column."""
    listed = lists >= 0
    starts = np.concatenate([[0], listed.sum(1).cumsum()]).astype(np.int32)
    columns = lists[listed].astype(np.int32)
    ones = np.ones(len(columns), np.float32)
    return sparse.csr_array((ones, columns, starts), shape=(len(lists), len(lists)))


def _mutual(lists: np.ndarray) -> sparse.csr_array:
    listed = adjacency(lists)
    return sparse.csr_array(listed.multiply(listed.T))


def _rows_summing_to_one(matrix: sparse.csr_array) -> sparse.csr_array:
    matrix.data /= np.repeat(matrix.sum(1), np.diff(matrix.indptr))
    return matrix

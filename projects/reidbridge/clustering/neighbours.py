"""Nearest neighbours among unit-length rows: exact in torch, approximate in faiss."""

import itertools
from typing import Any, NamedTuple

import faiss
import numpy as np
import torch
import torch.nn.functional as F
from fastreid.utils import comm
from torch import Tensor

from reidbridge.distributed import gather_rows, own_turns, sum_over_ranks

_BLOCK_ROWS = {"cpu": 1024, "cuda": 8192}
_SELF, _EXCLUDED = 2.0, -2.0  # beyond any cosine

_ROWS_PER_CELL = 256
_CELLS_SEARCHED = 128
_FEWEST_ROWS_TO_COMPRESS = 1024
_NARROWEST_TO_COMPRESS = 256  # shorter codes rank too coarsely
_RESCORED_PER_NEIGHBOUR = 4
_CANDIDATES_FOR_CAMERAS = 128
_SAMPLE_FOR_FARTHEST = 2048
_QUERIES_PER_SEARCH = 8192


class Neighbours(NamedTuple):
    """`lists` holds [N, size] row numbers, nearest first and padded with -1.

    Without cameras there is one list. With them there are two: within the row's own camera, and
    across the others. The first list starts with the row itself.
    """

    lists: list[np.ndarray]
    lowest_cosine: np.ndarray  # [N], to any row


class Matches(NamedTuple):
    """For each of some rows, its highest cosines."""

    own: np.ndarray  # to another row of its camera, and -2 if there is none
    other: np.ndarray  # to a row of another camera
    rows: np.ndarray  # that row
    chance: np.ndarray  # of its negative, to any row


class _Best:
    """The highest cosines that each row has met so far."""

    def __init__(self, rows: int, size: int, device: torch.device) -> None:
        self.cosines = torch.full((rows, size), _EXCLUDED, device=device)
        self.columns = torch.full((rows, size), -1, device=device)

    def offer(self, rows: slice, cosines: Tensor, columns: Tensor) -> None:
        """`cosines` is [n, m]; `columns`, [m] or [n, m], holds their row numbers."""
        size = self.cosines.shape[1]
        cosines, places = _shortlist(cosines, self.cosines[rows, -1:], size)
        columns = columns.expand(len(cosines), -1).gather(1, places)
        self.cosines[rows], places = torch.cat([self.cosines[rows], cosines], 1).topk(size)
        self.columns[rows] = torch.cat([self.columns[rows], columns], 1).gather(1, places)

    def finish(self, distributed: bool) -> np.ndarray:
        cosines, columns = self.cosines, self.columns
        if distributed:
            cosines, places = _side_by_side(cosines).topk(cosines.shape[1])
            columns = _side_by_side(columns).gather(1, places)
        return columns.masked_fill(cosines == _EXCLUDED, -1).cpu().numpy()


def _shortlist(cosines: Tensor, floors: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Values and places that include each row's `size` highest above its floor.

    After a few blocks, little is above the floors, and finding that is far cheaper than a top-k.
    """
    above = cosines > floors
    if not 0 < above.count_nonzero() <= 2 * size * len(cosines):
        return cosines.topk(min(size, cosines.shape[1]), sorted=False)
    rows, places = above.nonzero().T.contiguous()
    slots = torch.arange(len(rows), device=rows.device) - torch.searchsorted(rows, rows)
    values = cosines.new_full((len(cosines), int(slots.max()) + 1), _EXCLUDED)
    padded_places = torch.zeros_like(values, dtype=torch.int64)
    values[rows, slots], padded_places[rows, slots] = cosines[rows, places], places
    return values, padded_places


def _cosines(left: Tensor, right: Tensor) -> Tensor:
    """left @ right.T. On AMD processors oneDNN takes about 0.6 of the time of torch's default."""
    if left.is_cpu and torch.backends.mkldnn.is_available():
        return F.linear(left.to_mkldnn(), right).to_dense()
    return left @ right.T


def _slices(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


def _side_by_side(rows: Tensor) -> Tensor:
    return torch.cat(gather_rows(rows).chunk(comm.get_world_size()), 1)


def _offer(
    bests: list[_Best], rows: slice, cosines: Tensor, columns: Tensor, cameras: Tensor | None
) -> None:
    if cameras is None:
        bests[0].offer(rows, cosines, columns)
    else:
        same_camera = cameras[rows, None] == cameras[columns]
        bests[0].offer(rows, cosines.masked_fill(~same_camera, _EXCLUDED), columns)
        bests[1].offer(rows, cosines.masked_fill(same_camera, _EXCLUDED), columns)


def exact_neighbours(
    features: Tensor, sizes: list[int], cameras: Tensor | None = None, distributed: bool = False
) -> Neighbours:
    """Search [N, D] features on their device. Each block of the product serves both its sides."""
    count, device = len(features), features.device
    blocks = _slices(count, _BLOCK_ROWS.get(device.type, _BLOCK_ROWS["cpu"]))
    pairs = list(itertools.combinations_with_replacement(blocks, 2))
    numbers = torch.arange(count, device=device)
    bests = [_Best(count, size, device) for size in sizes]
    lowest = torch.ones(count, device=device)
    for rows, columns in own_turns(pairs) if distributed else pairs:
        cosines = _cosines(features[rows], features[columns])
        lowest[rows] = lowest[rows].minimum(cosines.amin(1))
        if rows == columns:
            cosines.fill_diagonal_(_SELF)
        else:
            lowest[columns] = lowest[columns].minimum(cosines.amin(0))
            _offer(bests, columns, cosines.T.contiguous(), numbers[rows], cameras)
        _offer(bests, rows, cosines, numbers[columns], cameras)
    if distributed:
        lowest = _side_by_side(lowest[:, None]).amin(1)
    return Neighbours([best.finish(distributed) for best in bests], lowest.cpu().numpy())


def best_matches(features: Tensor, cameras: Tensor, rows: np.ndarray) -> Matches:
    """Search all [N, D] features, which come from two cameras or more, for a sample of them."""
    device = features.device
    queries, numbers = features[rows], torch.arange(len(features), device=device)
    bests = [_Best(len(rows), 1, device) for _ in range(2)]
    lowest = torch.ones(len(rows), device=device)
    for columns in _slices(len(features), _BLOCK_ROWS["cpu"]):
        cosines = _cosines(queries, features[columns])
        lowest = lowest.minimum(cosines.amin(1))
        cosines.masked_fill_(numbers[rows, None] == numbers[columns], _EXCLUDED)
        same_camera = cameras[rows, None] == cameras[columns]
        for best, excluded in zip(bests, (~same_camera, same_camera), strict=True):
            highest, places = cosines.masked_fill(excluded, _EXCLUDED).max(1, keepdim=True)
            best.offer(slice(None), highest, columns.start + places)
    own, other = bests
    found = (own.cosines, other.cosines, other.columns, -lowest)
    return Matches(*(values.flatten().cpu().numpy() for values in found))


def approximate_neighbours(
    features: Tensor, sizes: list[int], cameras: Tensor | None = None, distributed: bool = False
) -> Neighbours:
    """Search a fixed number of inverted-file cells a row, so that time grows about linearly."""
    count, device = len(features), features.device
    points = features.cpu().numpy()
    width = sizes[0] if cameras is None else _CANDIDATES_FOR_CAMERAS
    index = _inverted_file(points)

    sample = features[:: max(1, count // _SAMPLE_FOR_FARTHEST)].contiguous()
    bests = [_Best(count, size, device) for size in sizes]
    lowest = torch.zeros(count, device=device)
    numbers = torch.arange(count, device=device)[:, None]
    chunks = _slices(count, _QUERIES_PER_SEARCH)
    for rows in own_turns(chunks) if distributed else chunks:
        found = index.search(points[rows], width)
        cosines, columns = (torch.from_numpy(part).to(device) for part in found)
        cosines = cosines.masked_fill((columns == numbers[rows]) | (columns < 0), _EXCLUDED)
        cosines = F.pad(cosines, (1, 0), value=_SELF)
        _offer(bests, rows, cosines, torch.cat([numbers[rows], columns], 1), cameras)
        lowest[rows] = (features[rows] @ sample.T).amin(1)
    if distributed:
        sum_over_ranks(lowest)
    return Neighbours([best.finish(distributed) for best in bests], lowest.cpu().numpy())


def _inverted_file(points: np.ndarray) -> faiss.Index:
    """It scans 4-bit codes of pairs of coordinates, and rescores the best rows exactly.

    Mutual neighbours need nearly every neighbour found, and the codes make enough cells affordable.
    """
    count, width = points.shape
    large = count >= _FEWEST_ROWS_TO_COMPRESS and width >= _NARROWEST_TO_COMPRESS
    compressed = large and width % 2 == 0
    storage = f"PQ{width // 2}x4fs,RFlat" if compressed else "Flat"
    index: Any = faiss.index_factory(
        width, f"IVF{max(1, count // _ROWS_PER_CELL)},{storage}", faiss.METRIC_INNER_PRODUCT
    )
    if compressed:
        index.k_factor = _RESCORED_PER_NEIGHBOUR
    cells = faiss.extract_index_ivf(index)
    cells.cp.min_points_per_centroid, cells.cp.max_points_per_centroid = 1, 32
    cells.nprobe = _CELLS_SEARCHED
    index.train(points)
    index.add(points)
    return index

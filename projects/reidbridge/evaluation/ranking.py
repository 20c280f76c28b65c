"""Market-1501's ranking metrics, a block of queries at a time and without sorting the gallery."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

RANKS = (1, 5, 10)
_DISTANCES_PER_BLOCK = 2**25

Distances = Callable[[Tensor], Tensor]  # [B] query numbers to a fresh [B, gallery] tensor


class Labels(NamedTuple):
    """[N] int64 each. A match with the query's identity and view is set aside."""

    identities: Tensor
    views: Tensor


class Block(NamedTuple):
    """B queries, and the gallery images of their identities, padded to P."""

    queries: Tensor  # [B]
    same_identity: Tensor  # [B, P] gallery numbers; padding repeats one of them
    counts: Tensor  # [B, P] bool: a true match, and not padding or set aside


def blocks(query: Labels, gallery: Labels) -> Iterator[Block]:
    """The queries that have a true match."""
    identities, order = gallery.identities.sort(stable=True)
    first = torch.searchsorted(identities, query.identities)
    number = torch.searchsorted(identities, query.identities, right=True) - first
    for queries in number.nonzero()[:, 0].split(max(1, _DISTANCES_PER_BLOCK // len(order))):
        if not len(queries):
            continue
        steps = torch.arange(int(number[queries].max()), device=order.device)
        real = steps < number[queries, None]
        same_identity = order[first[queries, None] + steps * real]
        counts = real & (gallery.views[same_identity] != query.views[queries, None])
        if (scored := counts.any(1)).any():
            yield Block(queries[scored], same_identity[scored], counts[scored])


def ranking_metrics(distances: Distances, query: Labels, gallery: Labels) -> dict[str, float]:
    """mAP, Rank-k and mINP in percent. A wrong image that ties with a true match ranks first."""
    per_query = torch.cat([_metrics(distances(b.queries), b) for b in blocks(query, gallery)])
    names = ["mAP", *(f"Rank-{rank}" for rank in RANKS), "mINP"]
    return dict(zip(names, (100 * per_query.mean(0)).tolist(), strict=True))


def _metrics(distances: Tensor, block: Block) -> Tensor:
    """[B, 5]. A match's rank is its place among the matches plus the wrong images ahead of it."""
    matches = distances.gather(1, block.same_identity).masked_fill(~block.counts, torch.inf)
    matches = matches.sort(1).values
    distances.scatter_(1, block.same_identity, torch.inf)
    matches_ahead = torch.searchsorted(matches, distances)
    wrong = matches_ahead.new_zeros(len(matches), matches.shape[1] + 1)
    wrong.scatter_add_(1, matches_ahead, wrong.new_ones(()).expand_as(matches_ahead))

    places = torch.arange(1, matches.shape[1] + 1, device=matches.device, dtype=torch.float64)
    ranks = places + wrong[:, :-1].cumsum(1)
    total = block.counts.sum(1, keepdim=True)
    precision = places / ranks
    average_precision = (precision * (places <= total)).sum(1, keepdim=True) / total
    within = [ranks[:, :1] <= rank for rank in RANKS]
    return torch.cat([average_precision, *within, precision.gather(1, total - 1)], 1)

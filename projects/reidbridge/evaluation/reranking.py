"""k-reciprocal re-ranking with fast-reid's conventions, on sparse matrices."""

import torch
import torch.nn.functional as F
from torch import Tensor

from reidbridge.clustering import jaccard
from reidbridge.clustering.neighbours import exact_neighbours
from reidbridge.evaluation.ranking import Distances


def reranked(
    original: Distances, query: Tensor, gallery: Tensor, k1: int, k2: int, share: float
) -> Distances:
    """The Jaccard distance among queries and gallery, with `share` of the `original` distance.

    Unlike in clustering, lists hold k1 entries in all and weights are not scaled by row.
    """
    features = F.normalize(torch.cat([query, gallery]))
    (nearest,) = exact_neighbours(features, [k1]).lists
    support = jaccard.expanded_mutual(nearest, round(k1 / 2) + 1)
    encoding = jaccard.average(jaccard.weigh(features, support), nearest[:, :k2])
    gallery_encoding = encoding[len(query) :]

    def distances(queries: Tensor) -> Tensor:
        block = torch.ones(len(queries), len(gallery))
        pairs = jaccard.close_pairs(encoding[queries.cpu().numpy()], gallery_encoding)
        for rows, columns, values in pairs:
            block.numpy()[rows, columns] = values
        return block.to(query.device).lerp(original(queries), share)

    return distances

"""The cosine above which two crops count as one person, at a chosen false-accept rate."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reidbridge.evaluation.ranking import Labels, blocks

_MOST_IMPOSTOR_PAIRS = 20_000_000
_QUERIES_PER_PRODUCT = 256


class Pairs(NamedTuple):
    """Cosines of query-gallery pairs: of one person, and of two."""

    genuine: np.ndarray
    impostor: np.ndarray

    def operating_point(self, false_accepts: float) -> tuple[float, float]:
        """The lowest threshold that at most this share of impostors exceeds, and its TAR in %."""
        place = len(self.impostor) - 1 - int(false_accepts * len(self.impostor))
        threshold = float(np.partition(self.impostor, place)[place])
        return threshold, 100 * float((self.genuine > threshold).mean())


def sample_pairs(
    query_features: Tensor, gallery_features: Tensor, query: Labels, gallery: Labels
) -> Pairs:
    """Every true match of unit-length features, and the impostors of evenly spaced queries."""
    genuine = []
    for block in blocks(query, gallery):
        needed, places = block.same_identity.unique(return_inverse=True)
        cosines = query_features[block.queries] @ gallery_features[needed].T
        genuine.append(cosines.gather(1, places)[block.counts])
    stride = -(-len(query_features) * len(gallery_features) // _MOST_IMPOSTOR_PAIRS)
    sampled = torch.arange(0, len(query_features), stride, device=query_features.device)
    impostor = [
        (query_features[rows] @ gallery_features.T)[
            query.identities[rows, None] != gallery.identities
        ]
        for rows in sampled.split(_QUERIES_PER_PRODUCT)
    ]
    return Pairs(torch.cat(genuine).cpu().numpy(), torch.cat(impostor).cpu().numpy())

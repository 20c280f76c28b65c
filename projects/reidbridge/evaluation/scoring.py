"""Scoring one test set as the keys under TEST ask."""

import torch
import torch.nn.functional as F
from fastreid.config import CfgNode
from fastreid.evaluation.query_expansion import aqe
from torch import Tensor

from reidbridge.device import exact_float32, memory_advice
from reidbridge.errors import UserError
from reidbridge.evaluation.ranking import Distances, Labels, ranking_metrics
from reidbridge.evaluation.reranking import reranked
from reidbridge.evaluation.verification import sample_pairs

Scores = dict[str, float]

FALSE_ACCEPT_RATES = {"1%": 1e-2, "0.1%": 1e-3}
_ROC_RATES = (1e-4, 1e-3, 1e-2)


@torch.no_grad()
@exact_float32()
@memory_advice("scoring", "Name fewer test images, or score with --eval-only and MODEL.DEVICE cpu.")
def score(
    query_features: Tensor,
    gallery_features: Tensor,
    query: Labels,
    gallery: Labels,
    options: CfgNode,
) -> Scores:
    """The metrics of [Q, D] and [G, D] embeddings; `options` is the config's TEST node."""
    if not all(side.sum().isfinite() for side in (query_features, gallery_features)):
        raise UserError("The embeddings hold NaN or infinity: the model has diverged.")
    verification = _verification(
        query_features, gallery_features, query, gallery, options.ROC.ENABLED
    )
    distances = build_distances(query_features, gallery_features, options)
    return ranking_metrics(distances, query, gallery) | verification


def build_distances(query: Tensor, gallery: Tensor, options: CfgNode) -> Distances:
    if options.AQE.ENABLED:
        neighbours = min(options.AQE.QE_K, len(query) + len(gallery) - 1)
        expanded = aqe(
            query.cpu(), gallery.cpu(), options.AQE.QE_TIME, neighbours, options.AQE.ALPHA
        )
        query, gallery = (side.to(query.device) for side in expanded)
    distances = (_cosine if options.METRIC == "cosine" else _squared_euclidean)(query, gallery)
    if options.RERANK.ENABLED:
        rerank = options.RERANK
        return reranked(distances, query, gallery, rerank.K1, rerank.K2, rerank.LAMBDA)
    return distances


def _cosine(query: Tensor, gallery: Tensor) -> Distances:
    scales = -1 / gallery.norm(dim=1).clamp_min(1e-12)
    return lambda rows: (F.normalize(query[rows]) @ gallery.T).mul_(scales).add_(1)


def _squared_euclidean(query: Tensor, gallery: Tensor) -> Distances:
    query_squares, gallery_squares = query.norm(dim=1).square(), gallery.norm(dim=1).square()
    return lambda rows: (query_squares[rows, None] + gallery_squares).addmm_(
        query[rows], gallery.T, alpha=-2
    )


def _verification(
    query_features: Tensor, gallery_features: Tensor, query: Labels, gallery: Labels, roc: bool
) -> Scores:
    """From plain cosines, as a tracker has them: AQE and re-ranking play no part."""
    pairs = sample_pairs(F.normalize(query_features), F.normalize(gallery_features), query, gallery)
    scores: Scores = {}
    if len(pairs.impostor):
        for name, rate in FALSE_ACCEPT_RATES.items():
            scores[f"threshold@FAR={name}"], scores[f"TAR@FAR={name}"] = pairs.operating_point(rate)
        if roc:  # under fast-reid's names, and as shares like theirs
            scores |= {f"TPR@FPR={r:.0e}": pairs.operating_point(r)[1] / 100 for r in _ROC_RATES}
    return scores

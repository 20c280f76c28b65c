"""pseudo_labels against fast-reid's Jaccard distance with DBSCAN, at Market-1501's size."""

import argparse

import numpy as np
import torch
from common import DEVICE, embeddings, hardware, measure, typical
from sklearn.cluster import DBSCAN

from reidbridge import pseudo_labels

# isort: split
from fastreid.utils.compute_dist import compute_jaccard_distance


def dbscan(distances: np.ndarray) -> np.ndarray:
    return DBSCAN(0.6, min_samples=4, metric="precomputed").fit_predict(distances)


def dense_jaccard(features: torch.Tensor, k1: int = 30, k2: int = 6) -> np.ndarray:
    """The definition, point by point."""
    squared = (2 - 2 * features @ features.T).clamp_min_(0)
    nearest = squared.topk(k1 + 1, largest=False).indices.tolist()

    def mutual(point: int, k: int) -> set[int]:
        return {other for other in nearest[point][: k + 1] if point in nearest[other][: k + 1]}

    halves = [mutual(point, round(k1 / 2)) for point in range(len(features))]
    weights = torch.zeros_like(squared)
    for point, row in enumerate(squared):
        own = mutual(point, k1)
        joined = [halves[j] for j in own if len(halves[j] & own) > 2 / 3 * len(halves[j])]
        support = list(own.union(*joined))
        weights[point, support] = (-row[support] / row.max()).softmax(0)
    averaged = torch.stack([weights[row[:k2]].mean(0) for row in nearest])
    columns = averaged.T.contiguous()
    overlap = torch.stack([columns[v > 0].minimum(v[v > 0, None]).sum(0) for v in averaged])
    return (1 - overlap / (2 - overlap)).clamp_min_(0).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=12_936)
    parser.add_argument("--rounds", type=int, default=3, help="the median one is reported")
    args = parser.parse_args()
    features = embeddings(args.rows, 2048)[0]
    print(hardware())
    contenders = (
        lambda: pseudo_labels(features.to(DEVICE)),
        lambda: dbscan(compute_jaccard_distance(features, 30, 6, search_option=3)),
    )
    rounds = [[measure(work) for work in contenders] for _ in range(args.rounds)]
    ours, theirs = map(typical, zip(*rounds, strict=True))
    clusters, outliers = ours.result.max() + 1, (ours.result < 0).mean()
    print(f"reidbridge: {ours}; {clusters} clusters, {outliers:.0%} outliers")
    print(f"fast-reid:  {theirs}; {theirs.seconds / ours.seconds:.1f} times as long")
    print(
        "The dense definition gives the same labels:",
        (dbscan(dense_jaccard(features)) == ours.result).all(),
    )


if __name__ == "__main__":
    main()

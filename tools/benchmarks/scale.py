"""Approximate pseudo_labels against the exact path, and at ten times the size."""

import argparse

import numpy as np
from common import DEVICE, embeddings, hardware, measure
from sklearn.metrics import adjusted_rand_score

from reidbridge import pseudo_labels


def outliers_apart(labels: np.ndarray) -> np.ndarray:
    return np.where(labels < 0, -1 - np.arange(len(labels)), labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    rows = parser.parse_args().rows
    print(hardware())
    features = embeddings(rows, 512)[0].to(DEVICE)
    exact = measure(lambda: pseudo_labels(features, approximate=False))
    print(f"{rows:,} exact: {exact}; {(exact.result < 0).mean():.0%} outliers")
    small = measure(lambda: pseudo_labels(features, approximate=True))
    agreement = adjusted_rand_score(outliers_apart(exact.result), outliers_apart(small.result))
    print(
        f"{rows:,} approximate: {small}; adjusted Rand index {agreement:.3f} with outliers apart,"
    )
    print(f"  and {adjusted_rand_score(exact.result, small.result):.3f} with outliers as one class")
    features = embeddings(10 * rows, 512)[0].to(DEVICE)
    large = measure(lambda: pseudo_labels(features, approximate=True))
    print(f"{10 * rows:,} approximate: {large}; {large.seconds / small.seconds:.1f} times as long")


if __name__ == "__main__":
    main()

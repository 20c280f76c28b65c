"""Pseudo-labels with cameras and without, on a labelled set's real features cut to other shapes."""

import argparse
from collections.abc import Iterator

import numpy as np
from sklearn.metrics import adjusted_rand_score

from reidbridge import Embedder, pseudo_labels
from reidbridge.data.readers.catalog import Entry


def shapes(people: np.ndarray, cameras: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """A name and the rows to keep, for people and cameras numbered from 0."""
    counts = np.zeros((people.max() + 1, cameras.max() + 1), int)
    np.add.at(counts, (people, cameras), 1)
    at_home = cameras == counts.argmax(1)[people]
    stray = np.random.default_rng(0).random(len(people)) < 0.015
    yield "All images", np.ones(len(people), bool)
    yield "Half of the people in their busiest camera only", at_home | (people % 2 == 0)
    yield "Everybody in their busiest camera only", at_home
    yield "The busiest camera, and 1.5% of the others", (cameras == counts.sum(0).argmax()) | stray


def score(people: np.ndarray, labels: np.ndarray) -> float:
    """The adjusted Rand index, with each outlier a class of its own."""
    return adjusted_rand_score(people, np.where(labels < 0, ~np.arange(len(labels)), labels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a checkpoint, or a finished run's folder")
    parser.add_argument("--data", default="small/market", help="its training images are clustered")
    parser.add_argument("--eps", type=float, default=0.5)
    args = parser.parse_args()
    crops = Entry(args.data).read("train")
    features = Embedder(args.model)([crop.path for crop in crops])
    people = np.unique([str(crop.identity) for crop in crops], return_inverse=True)[1]
    cameras = np.unique([str(crop.camera) for crop in crops], return_inverse=True)[1]
    print("| Shape | Without cameras | With | With, `ASSUME_CROSSING` |\n|---|---|---|---|")
    for name, rows in shapes(people, cameras):
        labellings = (
            pseudo_labels(features[rows], given, eps=args.eps, centre=True, assume_crossing=assumed)
            for given, assumed in ((None, False), (cameras[rows], False), (cameras[rows], True))
        )
        print("|", name, *(f"| {score(people[rows], labels):.2f}" for labels in labellings), "|")


if __name__ == "__main__":
    main()

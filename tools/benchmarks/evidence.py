"""The score and threshold from held-out tracks, against what true identities say of each model."""

import argparse

import numpy as np
import torch
from scipy.stats import spearmanr

from reidbridge import Embedder, Pool
from reidbridge.config import get_cfg
from reidbridge.data.crops import numbered
from reidbridge.data.holding_out import held_out_rows
from reidbridge.data.readers.catalog import Entry
from reidbridge.data.scoring_set import ScoringSet, read_scoring_set
from reidbridge.data.training_set import read_training_entries
from reidbridge.evaluation.evidence import THRESHOLD, HeldOutTracks
from reidbridge.evaluation.ranking import Labels
from reidbridge.evaluation.scoring import score


def by_identities(embed: Embedder, test: ScoringSet, threshold: float) -> tuple[float, float]:
    """The mAP, and the percentage of pairs of two people in one camera above the threshold."""
    crops, sizes = [*test.query, *test.gallery], [len(test.query), len(test.gallery)]
    rows = torch.from_numpy(embed([crop.path for crop in crops]))
    people = torch.from_numpy(numbered(crop.identity for crop in crops))
    cameras = torch.from_numpy(numbered(crop.camera for crop in crops))
    labels = map(Labels, people.split(sizes), cameras.split(sizes))
    strangers = (people[:, None] != people) & (cameras[:, None] == cameras)
    accepted = (rows @ rows.T)[strangers] > threshold
    return score(*rows.split(sizes), *labels, get_cfg().TEST)["mAP"], 100 * accepted.float().mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tracks", help="a manifest with tracks")
    parser.add_argument("test", help="a test set of the same cameras")
    parser.add_argument("models", nargs="+", help="none may have trained on the held-out tracks")
    args = parser.parse_args()
    pool = Pool.of(read_training_entries([args.tracks], False, False))
    held = held_out_rows(pool, get_cfg().DATASETS.HELD_OUT)
    tracks = HeldOutTracks(pool.subset(np.flatnonzero(held)))
    test, table = read_scoring_set(Entry(args.test)), []
    print("| Model | Without labels | mAP | False accepts, % |\n|---|---|---|---|")
    for model in args.models:
        embed = Embedder(model)
        rows = torch.from_numpy(embed(tracks.paths))
        truth = by_identities(embed, test, tracks.threshold(rows)[THRESHOLD])
        table.append((np.mean(tracks.scores(rows)), *truth))
        print("| {} | {:.1f} | {:.1f} | {:.2f} |".format(model, *table[-1]), flush=True)
    print(f"Spearman {spearmanr(*np.transpose(table)[:2]).statistic:.2f}")


if __name__ == "__main__":
    main()

"""Holding a reported mAP against scikit-learn's, from the saved model's embeddings."""

import numpy as np
import torch
from PIL import Image
from sklearn.metrics import average_precision_score

from reidbridge import Embedder
from reidbridge.data.readers.catalog import Entry
from reidbridge.data.scoring_set import read_scoring_set
from support import TINY, results

ROUNDING = 1e-6  # of a cosine. A barely trained model has some that lie closer together.


def embedding_with(model):
    """Files to unit-length rows, by a model of the tiny size in evaluation mode."""

    @torch.no_grad()
    def embed(files):
        size = TINY["INPUT.SIZE_TEST"][::-1]
        images = np.stack([Image.open(file).resize(size, Image.BICUBIC) for file in files])
        rows = model(torch.from_numpy(images).permute(0, 3, 1, 2).float())
        return torch.nn.functional.normalize(rows).numpy()

    return embed


def assert_map_is_the_models(run, name, embed=None):
    """The mAP on `name` in `run`'s results is that of `embed`, by default the run's own model."""
    embed, test = embed or Embedder(run, device="cpu"), read_scoring_set(Entry(name))
    query, gallery = (embed([crop.path for crop in side]) for side in (test.query, test.gallery))
    bounds = []
    for crop, cosines in zip(test.query, query.astype(float) @ gallery.T, strict=True):
        same = np.array([other.identity == crop.identity for other in test.gallery])
        kept = ~same | [test.view(other) != test.view(crop) for other in test.gallery]
        if same[kept].any():
            nudged = (cosines + sign * ROUNDING * same for sign in (-1, 1))
            bounds.append([average_precision_score(same[kept], row[kept]) for row in nudged])
    lowest, highest = 100 * np.mean(bounds, 0)
    assert highest - lowest < 10, "the embeddings hardly differ"
    assert lowest - 1e-6 <= results(run)["datasets"][name]["mAP"] <= highest + 1e-6

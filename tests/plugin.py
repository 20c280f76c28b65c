"""A user's module, as --import loads it: a tiny backbone, and a part for each registry."""

from pathlib import Path

import numpy as np
import torch
from fastreid.data.datasets.bases import ImageDataset

import reidbridge
import tiny_backbone  # noqa: F401


@reidbridge.REID_HEADS_REGISTRY.register()
class LengthLoss(reidbridge.LossHead):
    def __init__(self, cfg):
        super().__init__()
        self.weight = cfg.CUSTOM.LENGTH_WEIGHT

    def forward(self, outputs):
        length = outputs.features[outputs.current].norm(dim=1).mean()
        return {"loss_length": self.weight * length, "stats/length": length}


@reidbridge.DATASET_REGISTRY.register()
class MyCameras(ImageDataset):
    def __init__(self, root, **kwargs):
        files = sorted(Path(root, "small/viper/bounding_box_train").iterdir())
        train = [(str(file), np.int64(file.name[:4]), int(file.name[6])) for file in files]
        super().__init__(train, [], [], **kwargs)


@reidbridge.CLUSTERER_REGISTRY.register()
class InTurn:
    """CUSTOM.CLUSTERS[epoch] clusters, with gaps in their numbers; 0 finds none."""

    calls = 0

    def __init__(self, cfg):
        self.counts = cfg.CUSTOM.CLUSTERS

    def __call__(self, features, cameras):
        count = self.counts[min(InTurn.calls, len(self.counts) - 1)]
        InTurn.calls += 1
        rows = torch.arange(len(features))
        return 10 * (rows % count) if count else torch.full_like(rows, -1)


@reidbridge.EXEMPLAR_SELECTOR_REGISTRY.register()
class FirstTen:
    def __init__(self, cfg):
        pass

    def __call__(self, embeddings, labels, rng):
        return list(range(10))

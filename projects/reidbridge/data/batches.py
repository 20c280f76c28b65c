"""An epoch's training batches.

They depend on SEED and the position in the run alone. So a checkpoint needs no generator's state,
and neither resuming nor the number of processes or workers can change them.
"""

import itertools
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any

import numpy as np
import torch

from reidbridge.config import CfgNode
from reidbridge.data import sampler
from reidbridge.data.augmentation import DRAWS_PER_IMAGE, BatchAugmentation
from reidbridge.data.loader import ImageLoader, to_device
from reidbridge.data.pool import Pool
from reidbridge.data.transforms import training_transform
from reidbridge.distributed import own_rows


class Purpose(IntEnum):
    """The independent streams of random numbers."""

    CURRENT = auto()
    REFERENCE = auto()
    AUGMENTATION = auto()
    MODEL = auto()
    CLUSTERING = auto()
    EXEMPLARS = auto()
    CLASSIFIER = auto()


def generator(cfg: CfgNode, purpose: Purpose, site: int, epoch: int = 0) -> np.random.Generator:
    return np.random.default_rng([cfg.SEED, purpose, site, epoch])


@dataclass(frozen=True)
class Half:
    pool: Pool
    labels: np.ndarray  # classifier rows; -1 sits out
    rows: Iterator[np.ndarray]  # the global half of each step


def sampled_half(
    cfg: CfgNode, pool: Pool, labels: np.ndarray, size: int, rng: np.random.Generator
) -> Half:
    """A half drawn as DATALOADER.SAMPLER_TRAIN says."""
    kind, instances = cfg.DATALOADER.SAMPLER_TRAIN, cfg.DATALOADER.NUM_INSTANCE
    if kind == "TrainingSampler":
        return Half(pool, labels, sampler.shuffled_batches(labels, size, rng))
    if kind == "MultipleGallerySampler":
        rows = sampler.gallery_batches(labels, pool.cameras, size, instances, rng)
        return Half(pool, labels, rows)
    cameras = pool.cameras if kind == "BalancedIdentitySampler" else None
    rows = sampler.identity_batches(labels, cameras, size // instances, instances, rng)
    return Half(pool, labels, rows)


def epoch_batches(
    cfg: CfgNode,
    loader: ImageLoader,
    turns: list[list[Half]],
    site: int,
    epoch: int,
    steps: range,
) -> Generator[dict[str, Any], None, None]:
    """This rank's rows of the batches of `steps`. Also seeds torch for each step.

    `turns` has the halves of one step after another, and repeats. The last half is the current one,
    and a step that lists it twice has no reference half.
    """
    if not steps:
        return
    halves = list(itertools.islice(itertools.cycle(turns), steps.stop))
    drawn = [[(half, next(half.rows)) for half in step] for step in halves]
    paired = [step[0] is not step[-1] for step in halves]
    size = sum(len(rows) for _, rows in drawn[0])
    places = [np.arange(size).reshape(1 + has_two, -1) for has_two in paired]
    mine = np.stack([rows[:, own_rows(rows.shape[1])].ravel() for rows in places])
    own = np.array(steps)[:, None], mine[steps.start :]

    def local(column: Callable[[Half, np.ndarray], Any]) -> np.ndarray:
        return np.stack([np.concatenate([column(*half) for half in step]) for step in drawn])[own]

    paths = local(lambda half, rows: np.array([half.pool.paths[row] for row in rows], object))
    labels = local(lambda half, rows: half.labels[rows])
    cameras = local(lambda half, rows: half.pool.cameras[rows])
    numbers = to_device(np.stack([labels, cameras, local(lambda _, rows: rows)], 1), loader.device)
    shape = (steps.stop, size, DRAWS_PER_IMAGE + 1)
    draws = generator(cfg, Purpose.AUGMENTATION, site, epoch).random(shape)[own]
    model_seeds = generator(cfg, Purpose.MODEL, site, epoch).integers(2**63, size=steps.stop)

    augment = BatchAugmentation(cfg, loader.device)
    image_seeds = (draws[:, :, 0] * 2**32).astype(np.int64)
    with closing(loader.batches(paths.tolist(), training_transform(cfg), image_seeds)) as decoded:
        for at, images in enumerate(decoded):
            torch.manual_seed(int(model_seeds[steps[at]]))
            yield {
                "images": augment(images, draws[at, :, 1:]),
                **dict(zip(("targets", "camids", "indices"), numbers[at], strict=True)),
                "reference": paired[steps[at]],
            }

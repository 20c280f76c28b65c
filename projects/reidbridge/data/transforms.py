"""From a decoded picture to the uint8 array that goes into a batch."""

import random
from typing import Any

import numpy as np
import torch
from fastreid.config import CfgNode
from fastreid.data.transforms import AugMix, ToTensor, build_transforms
from PIL import Image
from torchvision import transforms

from reidbridge.data.resize import Resize

_PER_IMAGE_KEYS = ("AFFINE", "AUGMIX", "AUTOAUG", "CJ", "CROP", "RPT")
_DONE_ELSEWHERE = ("AFFINE", "FLIP", "PADDING", "REA")


class PerImageAugmentation:
    """fast-reid's random transforms, other than those that `BatchAugmentation` does."""

    def __init__(self, cfg: CfgNode) -> None:
        reduced = cfg.clone()
        reduced.defrost()
        for key in _DONE_ELSEWHERE:
            reduced.INPUT[key].ENABLED = False
        self.steps: list[Any] = build_transforms(reduced, is_train=True).transforms
        if cfg.INPUT.AFFINE.ENABLED:  # fast-reid's own call uses arguments that torchvision dropped
            place = [isinstance(step, AugMix | ToTensor) for step in self.steps].index(True)
            self.steps.insert(place, transforms.RandomAffine(10, scale=(0.9, 1.1), shear=0.1))

    def __call__(self, image: Image.Image, seed: int) -> np.ndarray:
        """[H, W, 3]"""
        # These transforms draw from the three global generators.
        random.seed(seed)
        np.random.seed(seed)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            pixels = transforms.Compose(self.steps)(image)
        return pixels.permute(1, 2, 0).round().clamp(0, 255).byte().numpy()


Transform = Resize | PerImageAugmentation


def training_transform(cfg: CfgNode) -> Transform:
    if any(cfg.INPUT[key].ENABLED for key in _PER_IMAGE_KEYS):
        return PerImageAugmentation(cfg)
    return Resize(tuple(cfg.INPUT.SIZE_TRAIN))

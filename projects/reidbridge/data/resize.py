"""The test transform, which needs no torch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from fastreid.config import CfgNode


@dataclass(frozen=True)
class Resize:
    """As fast-reid's. Its result never changes, so it can be cached."""

    size: tuple[int, int]  # height, width
    crop: tuple[int, int] | None = None
    filter: str = "bicubic"

    @classmethod
    def for_testing(cls, cfg: "CfgNode") -> "Resize":
        crop = cfg.INPUT.CROP.SIZE[0], cfg.INPUT.CROP.SIZE[-1]
        return cls(tuple(cfg.INPUT.SIZE_TEST), crop if cfg.INPUT.CROP.ENABLED else None)

    @property
    def output_size(self) -> tuple[int, int]:
        return self.crop or self.size

    def __call__(self, image: Image.Image, seed: int = 0) -> np.ndarray:
        """[H, W, 3]"""
        image = image.resize(self.size[::-1], Image.Resampling[self.filter.upper()])
        if self.crop:
            top, left = map(_centred, self.size, self.crop)
            image = image.crop((left, top, left + self.crop[1], top + self.crop[0]))
        return np.asarray(image)


def _centred(whole: int, part: int) -> int:
    """Where torchvision's CenterCrop begins. A larger part is padded with black."""
    return round((whole - part) / 2) if part <= whole else -((part - whole) // 2)

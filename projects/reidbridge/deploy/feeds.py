"""How each kind of program feeds an ONNX model, and what a tracker must be told."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Feed:
    """A program gives each RGB pixel p, from 0 to 255, as (p - offset) / scale.

    Args:
        resize: the filter that brings a crop to the input's size.
        settings: for a tracker, the lines to paste, given the file and a cosine above which two
            crops count as one person.
        colours: the order of the input's channels. `offset` and `scale` are always RGB.
        box: the factor on each side of a box, and the pixels added to it, before it is cut.
    """

    name: str
    offset: tuple[float, ...]
    scale: tuple[float, ...]
    resize: str = "bicubic"
    settings: Callable[[Path, float], list[str]] | None = None
    colours: str = "RGB"
    box: tuple[float, int] = (1, 0)

    def prepare(self, pixels: np.ndarray) -> np.ndarray:
        """[N, H, W, 3] uint8 RGB to the [N, 3, H, W] float32 that the graph takes."""
        images = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32)
        images -= np.array(self.offset, np.float32)[:, None, None]
        images /= np.array(self.scale, np.float32)[:, None, None]
        return images[:, ::-1].copy() if self.colours == "BGR" else images

    def contract(self, resize_to: tuple[int, int], size: tuple[int, int]) -> dict[str, Any]:
        """For a file's metadata. A crop is resized, and then cut to `size` about its centre."""
        return {
            "for": self.name,
            "layout": "NCHW",
            "colours": self.colours,
            "resize_to": resize_to,
            "box": self.box,
            "filter": self.resize,
            "size": size,
            "offset": self.offset,
            "scale": self.scale,
        }

    @property
    def flags(self) -> str:
        """How `reidbridge import` is told of this feed."""
        if self.settings:
            return f"--from {self.name}"
        return "--mean {} {} {} --std {} {} {}".format(*self.offset, *self.scale)


def _ultralytics(model: Path, cosine: float) -> list[str]:
    return [
        "In a copy of Ultralytics' botsort.yaml, which you pass as tracker=, set:",
        "  with_reid: True",
        f"  model: {json.dumps(str(model), ensure_ascii=False)}",
        f"  appearance_thresh: {(1 + cosine) / 2:.3f}",
    ]


def _boxmot(model: Path, cosine: float) -> list[str]:
    return [
        "In BoxMOT, build one of:",
        f"  BotSort(reid_weights={str(model)!r}, appearance_thresh={1 - cosine:.3f})",
        f"  StrongSort(reid_weights={str(model)!r}, max_cos_dist={1 - cosine:.3f})",
    ]


PLAIN = Feed("onnx", (0, 0, 0), (1, 1, 1))
ULTRALYTICS = Feed(
    "ultralytics", (0, 0, 0), (255, 255, 255), "bilinear", _ultralytics, box=(1.02, 10)
)
# ImageNet's mean and deviation.
BOXMOT = Feed("boxmot", (123.675, 116.28, 103.53), (58.395, 57.12, 57.375), "bilinear", _boxmot)
FEEDS = {feed.name: feed for feed in (PLAIN, ULTRALYTICS, BOXMOT)}

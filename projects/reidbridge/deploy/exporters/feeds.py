"""How each kind of program feeds an ONNX model, and what a tracker must be told."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Feed:
    """A program gives each RGB pixel p, from 0 to 255, as (p - offset) / scale.

    Args:
        resize: the filter that brings a crop to the input's size.
        settings: for a tracker, the lines to paste, given the file and a cosine above which two
            crops count as one person.
    """

    name: str
    offset: tuple[float, ...]
    scale: tuple[float, ...]
    resize: str
    settings: Callable[[Path, float], list[str]] | None = None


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


PLAIN = Feed("onnx", (0, 0, 0), (1, 1, 1), "bicubic")
ULTRALYTICS = Feed("ultralytics", (0, 0, 0), (255, 255, 255), "bilinear", _ultralytics)
# ImageNet's mean and deviation.
BOXMOT = Feed("boxmot", (123.675, 116.28, 103.53), (58.395, 57.12, 57.375), "bilinear", _boxmot)

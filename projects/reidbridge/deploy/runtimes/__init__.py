"""What computes an `Embedder`'s rows: torch for a checkpoint, and onnxruntime for an export."""

from pathlib import Path
from typing import Protocol

import numpy as np

from reidbridge.data.resize import Resize


class Runtime(Protocol):
    resize: Resize
    width: int
    guide_width: int  # how many of the last columns are a joined guide's

    @property
    def model_id(self) -> str: ...

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """[N, H, W, 3] uint8 to [N, `width`] float32 of unit length."""


def is_onnx(model: Path) -> bool:
    return model.suffix.lower() == ".onnx"


def open_runtime(model: Path, device: str) -> Runtime:
    """Loads only the library that it needs."""
    if is_onnx(model):
        from reidbridge.deploy.runtimes.exported import ExportRuntime

        return ExportRuntime(model, device)
    from reidbridge.deploy.runtimes.checkpoint import CheckpointRuntime

    return CheckpointRuntime(model, device)

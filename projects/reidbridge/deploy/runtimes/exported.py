"""An ONNX file that reidbridge exported or imported, fed as its metadata says."""

import json
import logging
import os
import shutil
from pathlib import Path

import numpy as np
import onnxruntime

from reidbridge.data.resize import Resize
from reidbridge.deploy.contract import IMPORTED_PROPERTY, INPUT_PROPERTY, MODEL_PROPERTY
from reidbridge.deploy.feeds import Feed
from reidbridge.deploy.runtimes.feeding import check_feed
from reidbridge.errors import IMPORT_ADVICE, UserError, check_device_name

logger = logging.getLogger(__name__)

INPUT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class ExportRuntime:
    def __init__(self, path: Path, device: str) -> None:
        self.path, self.session = path, open_session(path.read_bytes(), path, device)
        properties = self.session.get_modelmeta().custom_metadata_map
        if INPUT_PROPERTY not in properties:
            raise UserError(f"{path} does not say how it must be fed.\n{IMPORT_ADVICE}")
        self.model_id, fed = properties[MODEL_PROPERTY], json.loads(properties[INPUT_PROPERTY])
        self._pooled = pooled = fed.get("pooled", 1)
        size, crop = ((fed[k][0] // pooled, fed[k][1] // pooled) for k in ("resize_to", "size"))
        imported = IMPORTED_PROPERTY in properties
        # An export gives its checkpoint's rows, and an imported model those of its tracker.
        self.resize = Resize(
            size, None if crop == size else crop, "bilinear" if imported else "bicubic"
        )
        self.feed = Feed(fed["for"], fed["offset"], fed["scale"], colours=fed["colours"])
        self.width = fed.get("width") or self.session.get_outputs()[0].shape[1]
        self.guide_width = fed.get("guide_width", 0)
        self._trusted = not imported  # an export was tried as it was made

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        self._trusted = self._trusted or check_feed(self._rows, self.feed, pixels, self.path)
        return self._rows(self.feed, pixels)

    def _rows(self, feed: Feed, pixels: np.ndarray) -> np.ndarray:
        if self._pooled > 1:  # the graph's averaging gives these pixels back
            pixels = pixels.repeat(self._pooled, 1).repeat(self._pooled, 2)
        rows = run_session(self.session, feed.prepare(pixels))
        rows = rows.reshape(len(pixels), -1).astype(np.float32)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)


def open_session(graph: bytes, path: Path, device: str) -> onnxruntime.InferenceSession:
    check_device_name(device)
    kind, _, number = device.partition(":")
    providers: list = ["CPUExecutionProvider"]
    if kind == "cuda" and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": number or 0, "use_tf32": 0}))
    elif kind == "cuda" and shutil.which("nvidia-smi"):
        logger.warning(
            "%s runs on the CPU. For the GPU, uninstall onnxruntime and install onnxruntime-gpu.",
            path,
        )
    options = onnxruntime.SessionOptions()
    if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():  # as torch does
        options.intra_op_num_threads = int(threads)
    try:
        return onnxruntime.InferenceSession(graph, options, providers)
    except Exception as error:  # its own kinds have no base in common
        raise UserError(f"onnxruntime cannot load {path}: {error}") from error


def run_session(session: onnxruntime.InferenceSession, images: np.ndarray) -> np.ndarray:
    """The first output for [N, 3, H, W] images. A graph with a fixed batch gets it padded."""
    (given,) = session.get_inputs()
    batch = given.shape[0] if isinstance(given.shape[0], int) else len(images)
    images = images.astype(INPUT_TYPES[given.type], copy=False)
    outputs = []
    for start in range(0, len(images), batch):
        part = images[start : start + batch]
        padded = part if len(part) == batch else np.resize(part, (batch, *part.shape[1:]))
        outputs.append(session.run(None, {given.name: padded})[0][: len(part)])
    return np.concatenate(outputs)

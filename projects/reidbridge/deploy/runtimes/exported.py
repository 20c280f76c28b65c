"""An ONNX file of reidbridge's, fed as its metadata says."""

import json
from pathlib import Path

import numpy as np
import onnxruntime

from reidbridge.data.resize import Resize
from reidbridge.deploy.contract import INPUT_PROPERTY, MODEL_PROPERTY
from reidbridge.errors import UserError, check_device_name


class ExportRuntime:
    device = None

    def __init__(self, path: Path, device: str) -> None:
        self.session = _open(path, device)
        properties = self.session.get_modelmeta().custom_metadata_map
        if INPUT_PROPERTY not in properties:
            raise UserError(
                f"{path} does not say how it must be fed.\n"
                "Write it with this version's reidbridge export, or give the checkpoint."
            )
        self.model_id, fed = properties[MODEL_PROPERTY], json.loads(properties[INPUT_PROPERTY])
        size, crop = tuple(fed["resize_to"]), tuple(fed["size"])
        self.resize = Resize(size, None if crop == size else crop)
        self.offset, self.scale = np.array([fed["offset"], fed["scale"]], np.float32)
        self.width = self.session.get_outputs()[0].shape[1]

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        images = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32)
        images -= self.offset[:, None, None]
        images /= self.scale[:, None, None]
        return self.session.run(None, {"images": images})[0]


def _open(path: Path, device: str) -> onnxruntime.InferenceSession:
    check_device_name(device)
    kind, _, number = device.partition(":")
    providers: list = ["CPUExecutionProvider"]
    if kind == "cuda" and "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        providers.insert(0, ("CUDAExecutionProvider", {"device_id": number or 0, "use_tf32": 0}))
    content = path.read_bytes()
    try:
        return onnxruntime.InferenceSession(content, providers=providers)
    except Exception as error:  # its own kinds have no base in common
        raise UserError(f"onnxruntime cannot load {path}: {error}") from error

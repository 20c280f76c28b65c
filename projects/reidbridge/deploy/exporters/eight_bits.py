"""An ONNX graph whose heavy layers take 8-bit integers, checked on the user's crops."""

import logging
import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

from reidbridge.data.crops import thinned
from reidbridge.data.images import load_image
from reidbridge.data.resize import Resize
from reidbridge.deploy.embeddings import usable_images
from reidbridge.errors import UserError

FEWEST_CROPS, _MOST_CROPS, _BATCH = 16, 256, 16
_LOWEST_COSINE = 0.97


class _Batches(quantization.CalibrationDataReader):
    def __init__(self, images: np.ndarray) -> None:
        self.batches = _in_batches(images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.batches, None)


def calibration_crops(sources: Sequence[Path], resize: Resize) -> np.ndarray:
    """[N, 3, H, W] float32 in 0-255, of an even sample."""
    paths = [crop.path for crop in usable_images(sources)]
    if len(paths) < FEWEST_CROPS:
        raise UserError(f"--int8 needs {FEWEST_CROPS} crops or more, and best some hundreds.")
    pixels = [resize(load_image(path)) for path in thinned(paths, _MOST_CROPS)]
    return np.array(pixels, np.float32).transpose(0, 3, 1, 2)


def in_eight_bits(graph: bytes, images: np.ndarray) -> tuple[bytes, float]:
    """The graph, and the mean cosine of its rows with the exact ones on a quarter that is held out.

    Args:
        images: [N, 3, H, W], as the graph takes them.
    """
    held_out = np.arange(len(images)) % 4 == 0
    with tempfile.TemporaryDirectory() as folder:
        exact, rounded = Path(folder, "exact.onnx"), Path(folder, "rounded.onnx")
        exact.write_bytes(graph)
        logging.disable(logging.WARNING)  # of steps that torch's exporter has taken already
        try:
            _quantise(exact, rounded, images[~held_out])
        finally:
            logging.disable(logging.NOTSET)
        content = rounded.read_bytes()
    wanted, found = (_rows(model, images[held_out]) for model in (graph, content))
    if not (cosine := float((wanted * found).sum(1).mean())) >= _LOWEST_COSINE:
        raise UserError(
            f"In 8 bits this model's embeddings have a mean cosine of {cosine:.3f} with the exact "
            f"ones, under {_LOWEST_COSINE}. Nothing was written.\nExport it without --int8."
        )
    return content, cosine


def _quantise(exact: Path, rounded: Path, images: np.ndarray) -> None:
    """Convolutions get ranges from `images`. A transformer's are found in each call."""
    # Without the reduced range, sums overflow on processors that lack VNNI.
    options = {"per_channel": True, "reduce_range": True}
    graph = onnx.load(exact).graph
    sizes = {tensor.name: math.prod(tensor.dims) for tensor in graph.initializer}

    def weights(operator: str) -> int:
        return sum(sizes.get(node.input[1], 0) for node in graph.node if node.op_type == operator)

    if weights("MatMul") > weights("Conv"):
        quantization.quantize_dynamic(exact, rounded, ["MatMul"], **options)
    else:
        quantization.quantize_static(
            exact,
            rounded,
            _Batches(images),
            op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
            activation_type=quantization.QuantType.QUInt8,
            **options,
        )


def _rows(graph: bytes, images: np.ndarray) -> np.ndarray:
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    return np.concatenate([session.run(None, batch)[0] for batch in _in_batches(images)])


def _in_batches(images: np.ndarray) -> Iterator[dict[str, np.ndarray]]:
    return ({"images": images[at : at + _BATCH]} for at in range(0, len(images), _BATCH))

"""A stand-in for a tracker's re-ID model: the squashed mean colour of each of 4×2 cells."""

import numpy as np
import onnx
from PIL import Image

MEAN, STD = np.array([123.675, 116.28, 103.53]), np.array([58.395, 57.12, 57.375])


def write_onnx(path, batch="N", kind="float", opset=12):
    """It expects ImageNet's normalisation, and saturates on pixels in 0-255."""
    rows = -1 if batch == "N" else batch
    model = onnx.parser.parse_model(f"""
        <ir_version: 7, opset_import: ["": {opset}]>
        stock ({kind}[{batch}, 3, 32, 16] input) => (float[{batch}, 24] output)
        <int64[2] shape = {{{rows}, 24}}>
        {{
            pixels = Cast<to = 1>(input)
            cells = AveragePool<kernel_shape = [8, 8], strides = [8, 8]>(pixels)
            squashed = Tanh(cells)
            output = Reshape(squashed, shape)
        }}""")
    onnx.save(model, path)
    return path


def rows_of(files, bgr=False):
    """What it gives, in numpy."""
    pixels = np.stack([Image.open(file).resize((16, 32), Image.BILINEAR) for file in files])
    cells = ((pixels - MEAN) / STD).reshape(-1, 4, 8, 2, 8, 3).mean((2, 4))
    rows = np.tanh(cells[..., :: -1 if bgr else 1]).transpose(0, 3, 1, 2).reshape(-1, 24)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)

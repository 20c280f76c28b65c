"""Each export by name. It is run and compared before it is written."""

from collections.abc import Callable
from functools import partial

from reidbridge.deploy import feeds
from reidbridge.deploy.exporters.onnx_graph import export_onnx
from reidbridge.deploy.exporters.stock import export_fastreid

# Each takes a checkpoint and the output, and returns the lines that tell the user how to go on.
EXPORTERS: dict[str, Callable[..., list[str]]] = {
    "onnx": partial(export_onnx, feeds.PLAIN),
    "ultralytics": partial(export_onnx, feeds.ULTRALYTICS),
    "boxmot": partial(export_onnx, feeds.BOXMOT),
    "fastreid": export_fastreid,
}

"""ONNX, for a runtime of your own or for a tracker."""

import json
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.transforms.functional import center_crop

from reidbridge.data.resize import Resize
from reidbridge.deploy.contract import INPUT_PROPERTY, MODEL_PROPERTY
from reidbridge.deploy.exporters.feeds import Feed
from reidbridge.deploy.exporters.threshold import tracker_threshold
from reidbridge.deploy.exporters.trial import sound_network, trial_images, verified
from reidbridge.deploy.network import Network
from reidbridge.outputs import OutputKind

_SCALED_BELOW = 3  # ImageNet's normalisation takes white to 2.64
_REFUSAL = "images must be 0-255: for a tracker, use reidbridge export --for ultralytics or boxmot"


def _is_export(path: Path) -> bool:
    import onnx  # here and below, so that the other exporters do not load it

    model = onnx.load(path, load_external_data=False)
    return MODEL_PROPERTY in {entry.key for entry in model.metadata_props}


_FILE = OutputKind("an export of reidbridge's", (".onnx",), _is_export)


class _ForTracker(nn.Module):
    """Undoes the tracker's scaling. A tracker only resizes, so any centre crop is done here."""

    def __init__(self, network: Network, feed: Feed) -> None:
        super().__init__()
        self.network, self.size = network, network.resize.size
        self.offset, self.scale = _per_channel(feed)

    def forward(self, images: Tensor) -> Tensor:
        pixels, crop = images * self.scale + self.offset, self.network.resize.crop
        return self.network(center_crop(pixels, list(crop)) if crop else pixels)


class _RefusingScaled(nn.Module):
    """Scaled images look black to the network, and their rows would match everyone with everyone.

    ONNX cannot raise, so for a batch of small fractions this reads past the end of a table.
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, self.size = network, network.resize.output_size

    def forward(self, images: Tensor) -> Tensor:
        fractional = (images - images.round()).abs().max() > 0
        scaled = fractional & (images.max() < _SCALED_BELOW)
        return self.network(images) * torch.ones(1).index_select(0, scaled.long().view(1))


def export_onnx(feed: Feed, checkpoint: Path, output: Path, int8: Sequence[Path] = ()) -> list[str]:
    """Write the network with a free batch size, for a program that feeds it as `feed` says.

    With crops in `int8`, its convolutions are rounded to 8 bits.
    """
    import onnxruntime

    from reidbridge.deploy.exporters.eight_bits import calibration_crops, in_eight_bits

    _FILE.check(output)
    network = sound_network(checkpoint)
    graph = _ForTracker(network, feed) if feed.settings else _RefusingScaled(network)
    crops = calibration_crops(int8, Resize(graph.size, None)) if int8 else None
    offset, scale = _per_channel(feed)
    trials = [trial_images(graph.size, count) for count in (1, 5)]
    content = _serialised(graph.eval(), (trials[1] - offset) / scale, _contract(graph, feed))

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    difference = max(
        verified(
            session.run(None, {"images": ((pixels - offset) / scale).numpy()})[0],
            network(center_crop(pixels, list(network.resize.output_size))),
            "onnxruntime",
        )
        for pixels in trials
    )
    wrote = f"Wrote {output}. In onnxruntime it differs from Embedder by at most {difference:.1e}."
    if crops is not None:
        content, cosine = in_eight_bits(content, (crops - offset.numpy()) / scale.numpy())
        wrote = f"Wrote {output} in 8 bits. Its rows' mean cosine with exact ones is {cosine:.3f}."
    _FILE.write(output, content)
    if feed.settings:
        cosine, origin = tracker_threshold(network.path)
        return [wrote, *feed.settings(output.absolute(), cosine), origin]
    height, width = graph.size
    return [
        wrote,
        f"images: [batch, 3, {height}, {width}] float32, RGB, 0-255, resized with Pillow's bicubic",
        f"embeddings: [batch, {network.width}] float32, unit length",
        "Ultralytics and BoxMOT scale their crops, so they need --for ultralytics or --for boxmot.",
    ]


def _per_channel(feed: Feed) -> list[Tensor]:
    return [torch.tensor(values).float().view(1, 3, 1, 1) for values in (feed.offset, feed.scale)]


def _contract(graph: _ForTracker | _RefusingScaled, feed: Feed) -> dict[str, str]:
    given: dict[str, Any] = {
        "for": feed.name,
        "layout": "NCHW",
        "colours": "RGB",
        "resize_to": graph.network.resize.size,
        "filter": feed.resize,
        "size": graph.size,
        "offset": feed.offset,
        "scale": feed.scale,
    }
    return {MODEL_PROPERTY: graph.network.identifier, INPUT_PROPERTY: json.dumps(given)}


def _serialised(graph: nn.Module, images: Tensor, properties: dict[str, str]) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.onnx.export(
            graph,
            (images,),
            input_names=["images"],
            output_names=["embeddings"],
            dynamic_shapes=({0: "batch"},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props.update(properties)
    nodes = list(program.model.graph.all_nodes())
    for node in nodes:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    if isinstance(graph, _RefusingScaled):  # a runtime's error gives the node's name
        next(node for node in reversed(nodes) if node.op_type == "Gather").name = _REFUSAL
    return program.model_proto.SerializeToString()

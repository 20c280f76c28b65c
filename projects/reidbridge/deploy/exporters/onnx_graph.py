"""ONNX, for a runtime of your own or for a tracker."""

import json
from collections.abc import Sequence
from pathlib import Path

import onnx
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.transforms.functional import center_crop

from reidbridge.data.resize import Resize
from reidbridge.deploy.contract import (
    IMPORTED_PROPERTY,
    INPUT_PROPERTY,
    MODEL_PROPERTY,
    properties_of,
)
from reidbridge.deploy.exporters.measured import last_site, tracker_threshold
from reidbridge.deploy.exporters.splicing import splice
from reidbridge.deploy.exporters.tracing import traced
from reidbridge.deploy.exporters.trial import sound_network, trial_images, verified
from reidbridge.deploy.feeds import PLAIN, Feed
from reidbridge.deploy.joining import JoinedEncoder
from reidbridge.deploy.network import Network
from reidbridge.deploy.runtimes import is_onnx
from reidbridge.outputs import OutputKind

_SMALL_BELOW = 256  # pixels of height
_SCALED_BELOW = 3  # ImageNet's normalisation takes white to 2.64
_REFUSAL = "images must be 0-255: for a tracker, use reidbridge export --for ultralytics or boxmot"


def _is_export(path: Path) -> bool:
    return properties_of(path) & {MODEL_PROPERTY, IMPORTED_PROPERTY} == {MODEL_PROPERTY}


_FILE = OutputKind("an export of reidbridge's", (".onnx",), _is_export)


class _ForTracker(nn.Module):
    """Undoes the tracker's scaling. A tracker only resizes, so any centre crop is done here.

    Trackers shrink without antialiasing, unlike training. So a small model asks for twice its
    size, and averages each four pixels.
    """

    def __init__(self, network: Network, feed: Feed) -> None:
        super().__init__()
        height, width = network.resize.size
        self.pooled = 2 if feed.settings and height < _SMALL_BELOW else 1
        self.network, self.size = network, (self.pooled * height, self.pooled * width)
        self.offset, self.scale = _per_channel(feed)

    def forward(self, images: Tensor) -> Tensor:
        images = F.avg_pool2d(images, self.pooled) if self.pooled > 1 else images
        pixels, crop = images * self.scale + self.offset, self.network.resize.crop
        return self.network(center_crop(pixels, list(crop)) if crop else pixels)


class _RefusingScaled(nn.Module):
    """Scaled images look black to the network, and their rows would match everyone with everyone.

    ONNX cannot raise, so for a batch of small fractions this reads past the end of a table.
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, self.size, self.pooled = network, network.resize.output_size, 1

    def forward(self, images: Tensor) -> Tensor:
        fractional = (images - images.round()).abs().max() > 0
        scaled = fractional & (images.max() < _SCALED_BELOW)
        return self.network(images) * torch.ones(1).index_select(0, scaled.long().view(1))


def export_onnx(feed: Feed, checkpoint: Path, output: Path, int8: Sequence[Path] = ()) -> list[str]:
    """Write the network with a free batch size, for a program that feeds it as `feed` says.

    With crops in `int8`, its heavy layers are rounded to 8 bits.
    """
    import onnxruntime

    from reidbridge.deploy.exporters.eight_bits import calibration_crops, in_eight_bits

    _FILE.check(output)
    network = sound_network(checkpoint)
    graph = _ForTracker(network, feed) if feed.settings else _RefusingScaled(network)
    crops = calibration_crops(int8, Resize(graph.size, None)) if int8 else None
    offset, scale = _per_channel(feed)
    trials = [trial_images(graph.size, count) for count in (1, 5)]
    content = _serialised(graph.eval(), (trials[1] - offset) / scale, feed)

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    difference = max(
        verified(
            session.run(None, {"images": ((pixels - offset) / scale).numpy()})[0],
            network(center_crop(F.avg_pool2d(pixels, graph.pooled), [*network.resize.output_size])),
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
        cosine, origin = tracker_threshold(last_site(network.path))
        return [wrote, *feed.settings(output.absolute(), cosine), origin]
    height, width = graph.size
    return [
        wrote,
        f"images: [batch, 3, {height}, {width}] float32, RGB, 0-255, resized with Pillow's bicubic",
        f"embeddings: [batch, {network.width}] float32, unit length",
        "Ultralytics and BoxMOT scale their crops, so they need --for ultralytics or --for boxmot.",
    ]


def graph_of(model: Path) -> onnx.ModelProto:
    """Any model that `Embedder` takes, as ONNX with its contract."""
    if is_onnx(model):
        return onnx.load(model)
    graph = _ForTracker(sound_network(model), PLAIN).eval()
    return onnx.load_from_string(_serialised(graph, trial_images(graph.size, 5), PLAIN))


def _per_channel(feed: Feed) -> list[Tensor]:
    return [torch.tensor(values).float().view(1, 3, 1, 1) for values in (feed.offset, feed.scale)]


def _serialised(graph: _ForTracker | _RefusingScaled, images: Tensor, feed: Feed) -> bytes:
    model, network = traced(graph, images), graph.network
    resize_to = graph.size if feed.settings else network.resize.size
    own = {"pooled": graph.pooled, "guide_width": network.guide_width}
    contract = json.dumps(feed.contract(resize_to, graph.size) | own)
    onnx.helper.set_model_props(
        model, {MODEL_PROPERTY: network.identifier, INPUT_PROPERTY: contract}
    )
    if isinstance(graph, _RefusingScaled):  # a runtime's error gives the node's name
        nodes = reversed(model.graph.node)
        next(node for node in nodes if node.op_type == "Gather").name = _REFUSAL
    if isinstance(network.encoder, JoinedEncoder):
        splice(model, onnx.load_from_string(network.encoder.guide.graph))
    return model.SerializeToString()

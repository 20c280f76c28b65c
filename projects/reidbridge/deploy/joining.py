"""A trained model and its guide as one model, whose rows are those of the two side by side.

The guide has seen other people than the model has, so their mistakes differ. It stays an ONNX
graph: onnxruntime runs it beside torch, and an export has it spliced in.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import onnx
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.transforms.functional import center_crop

from reidbridge.deploy.contract import MODEL_PROPERTY, contract_of
from reidbridge.deploy.exporters.splicing import DOMAIN, OPERATOR
from reidbridge.deploy.runtimes.exported import open_session, run_session
from reidbridge.modeling.interface import Batch, Encoder, ReIDModel, unit_length
from reidbridge.modeling.weights.files import State

_GUIDES_SHARE = 0.4  # of a cosine


def fit_guide(graph: bytes, rows: Tensor, labels: Tensor, earlier: State | None) -> State:
    """What a checkpoint keeps of a guide: its graph, and a whitening of its rows.

    The whitening shrinks the directions in which one person's rows differ, such as the camera's
    look (within-class covariance normalisation). Each site so far counts equally in it.

    Args:
        graph: as `spliceable` gives it.
        rows: [N, G], the guide's unit-length embeddings of a site.
        labels: [N], with -1 for outliers.
        earlier: the same at the end of the last site.
    """
    rows, labelled = rows.cpu().double(), labels >= 0
    members, classes = rows[labelled], labels[labelled].unique(return_inverse=True)[1]
    sums = rows.new_zeros(int(classes.max()) + 1, rows.shape[1]).index_add_(0, classes, members)
    residuals = members - (sums / classes.bincount()[:, None])[classes]
    mean, covariance, sites = rows.mean(0), residuals.T @ residuals / len(members), 1
    if earlier and _model_id(_bytes(earlier["graph"])) == _model_id(graph):
        sites += int(earlier["sites"])
        mean = earlier["mean"].double().lerp(mean, 1 / sites)
        covariance = earlier["covariance"].double().lerp(covariance, 1 / sites)
    variances, axes = torch.linalg.eigh(covariance)
    scales = (1 + variances / variances.mean().clamp_min(1e-12)).rsqrt()
    return {
        "graph": torch.frombuffer(bytearray(graph), dtype=torch.uint8),
        "mean": mean.float(),
        "covariance": covariance.float(),
        "whitening": (axes * scales @ axes.T).float(),
        "sites": torch.tensor(sites),
    }


def joined(model: ReIDModel, guide: State) -> ReIDModel:
    """It shares `model`'s modules."""
    return _JoinedModel(model, WhitenedGuide(guide)).train(model.training)


class WhitenedGuide(nn.Module):
    """[N, 3, H, W] RGB in 0-255, at any size, to [N, `width`] unit-length rows."""

    offset: Tensor
    scale: Tensor
    mean: Tensor
    whitening: Tensor

    def __init__(self, state: State) -> None:
        super().__init__()
        self.graph, self.width = _bytes(state["graph"]), len(state["mean"])
        run = partial(run_session, open_session(self.graph, Path("the joined guide"), "cpu"))
        self._run = lambda images: run(images)  # a function is shared by copies of this module
        self._fed = contract_of(onnx.load_from_string(self.graph))
        for name in ("offset", "scale"):
            self.register_buffer(name, torch.tensor(self._fed[name]).float()[:, None, None])
        for name in ("mean", "whitening"):
            self.register_buffer(name, state[name])

    def forward(self, images: Tensor) -> Tensor:
        images = F.interpolate(images, self._fed["resize_to"], mode="bilinear")
        images = (center_crop(images, self._fed["size"]) - self.offset) / self.scale
        rows = self._embed(images.flip(1) if self._fed["colours"] == "BGR" else images)
        return unit_length((unit_length(rows) - self.mean) @ self.whitening)

    def _embed(self, images: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():
            shape = (images.shape[0], self.width)
            return torch.onnx.ops.symbolic(
                f"{DOMAIN}::{OPERATOR}", (images,), dtype=images.dtype, shape=shape, version=1
            )
        rows = self._run(images.detach().contiguous().cpu().numpy())
        return torch.from_numpy(rows).to(images.device)


class JoinedEncoder(Encoder):
    def __init__(self, own: Encoder, guide: WhitenedGuide) -> None:
        super().__init__(own.networks, own.fusion)
        self.guide = guide

    @property
    def width(self) -> int:
        return super().width + self.guide.width

    def forward(self, images: Batch | Tensor) -> Tensor:
        pixels = images if isinstance(images, Tensor) else images["images"]
        own = (1 - _GUIDES_SHARE) ** 0.5 * unit_length(super().forward(pixels))
        return torch.cat([own, _GUIDES_SHARE**0.5 * self.guide(pixels)], 1)

    def deciding_tensors(self) -> Iterator[Tensor]:
        yield from super().deciding_tensors()
        yield torch.tensor([*_model_id(self.guide.graph).encode()])
        yield from self.guide.buffers()
        yield torch.tensor(_GUIDES_SHARE)


class _JoinedModel(ReIDModel):
    def __init__(self, model: ReIDModel, guide: WhitenedGuide) -> None:
        super().__init__()
        self.model, self.working = model, model.working
        self.guide = guide.to(model.working.device)

    def forward(self, batch: Batch | Tensor) -> Tensor:
        return self.model(batch) if self.training else self.for_inference()(batch)

    def for_inference(self) -> JoinedEncoder:
        return JoinedEncoder(self.model.for_inference(), self.guide)


def _bytes(graph: Tensor) -> bytes:
    return graph.numpy().tobytes()


def _model_id(graph: bytes) -> str:
    return contract_of(onnx.load_from_string(graph))[MODEL_PROPERTY]

"""A checkpoint as a plain images-to-embeddings module."""

import hashlib
from functools import cached_property
from importlib import import_module
from pathlib import Path

import torch
from torch import Tensor, nn

from reidbridge.checkpoint.format import Checkpoint
from reidbridge.checkpoint.run_folder import RunFolder
from reidbridge.checkpoint.weights import without_pretraining
from reidbridge.config import with_overrides
from reidbridge.config.methods import methods
from reidbridge.data.resize import Resize
from reidbridge.modeling.interface import ReIDModel, flip_averaged, model_of_kind, unit_length
from reidbridge.modeling.layers.norm import fold_norms
from reidbridge.modeling.weights.files import State, tensors_in
from reidbridge.registry import REID_HEADS_REGISTRY, entries


def load_model(checkpoint: str | Path) -> ReIDModel:
    """The model of a ``.pth`` file that reidbridge wrote, or of a finished run's folder.

    It is on the CPU, in evaluation mode and without loss heads.
    """
    path = _file_of(checkpoint)
    return _model_in(Checkpoint.load(path), path)


def _file_of(checkpoint: str | Path) -> Path:
    path = Path(checkpoint).expanduser()
    return RunFolder(path).final if path.is_dir() else path


def _model_in(saved: Checkpoint, path: Path) -> ReIDModel:
    for module in (module for method in methods() for module in method.models):
        import_module(module)
    if saved.cfg.MODEL.HEADS.NAME not in entries(REID_HEADS_REGISTRY):
        import_module("reidbridge.baselines")  # which is slow to load
    kind = model_of_kind(saved.kind)
    cfg = with_overrides(without_pretraining(saved.cfg), ["MODEL.COMPILE", False])
    with torch.random.fork_rng(devices=[]):  # the caller's random numbers are not ours to use
        model = kind.build(kind.without_losses(cfg))
        model.load_weights(tensors_in(saved.model), path)
    return with_guide(model.eval(), saved.guide)


def with_guide(model: ReIDModel, guide: State | None) -> ReIDModel:
    """The model to score and deploy, given the `guide` of its checkpoint."""
    if not guide:
        return model
    from reidbridge.deploy.joining import joined  # loads onnxruntime

    return joined(model, guide)


class Network(nn.Module):
    """[N, 3, H, W] float RGB in 0-255 to [N, D] unit-length rows, as in evaluation.

    Domain norms are folded to the target's branch, and nothing that only training uses is needed.
    """

    def __init__(self, checkpoint: str | Path) -> None:
        super().__init__()
        self.path = _file_of(checkpoint)
        saved = Checkpoint.load(self.path)
        self.cfg, self.resize = saved.cfg, Resize.for_testing(saved.cfg)
        self.encoder = _model_in(saved, self.path).for_inference()
        fold_norms(self.encoder)
        self.width, self.flip = self.encoder.width, saved.cfg.TEST.FLIP.ENABLED
        self.guide_width = len(saved.guide["mean"]) if saved.guide else 0
        self.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        return unit_length(flip_averaged(self.encoder, images, self.flip))

    @cached_property
    def identifier(self) -> str:
        """A digest of the weights and preprocessing. Stored embeddings rely on its recipe."""
        backbone = self.cfg.MODEL.BACKBONE
        settings = [
            self.resize.size,
            self.resize.crop,
            self.flip,
            backbone.STEM_POOL,
            backbone.LAST_STRIDE,
        ]
        digest = hashlib.blake2b(repr(settings).encode(), digest_size=12)
        for value in self.encoder.deciding_tensors():
            digest.update(value.cpu().contiguous().numpy().tobytes())
        return digest.hexdigest()

"""A checkpoint as a plain images-to-embeddings module."""

import hashlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from reidbridge.config import with_overrides
from reidbridge.data.transforms import Resize
from reidbridge.checkpoint.format import Checkpoint
from reidbridge.evaluation.extraction import flip_averaged
from reidbridge.checkpoint.run_folder import RunFolder
from reidbridge.checkpoint.weights import without_pretraining
from reidbridge.krc import ModelPair
from reidbridge.modeling import build_model
from reidbridge.modeling.layers.norm import fold_norms
from reidbridge.modeling.baseline import member_state
from reidbridge.modeling.weights.files import tensors_in


class Network(nn.Module):
    """[N, 3, H, W] float RGB in 0-255 to [N, D] unit-length rows, as in evaluation.

    Domain norms are folded to the target's branch, and nothing that only training uses is needed.
    """

    def __init__(self, checkpoint: str | Path) -> None:
        super().__init__()
        path = Path(checkpoint).expanduser()
        self.path = RunFolder(path).final if path.is_dir() else path
        saved = Checkpoint.load(self.path)
        self.cfg, self.resize = saved.cfg, Resize.for_testing(saved.cfg)
        bare = ["MODEL.LOSSES.NAME", (), "MODEL.COMPILE", False]
        cfg = with_overrides(without_pretraining(saved.cfg), bare)
        with torch.random.fork_rng(devices=[]):  # the caller's random numbers are not ours to use
            self.model = (
                ModelPair(cfg) if member_state(saved.model, "working") else build_model(cfg)
            )
            self.model.load_weights(tensors_in(saved.model), self.path)
        fold_norms(self.model)
        self.fused = len(self.model.members) > 1 and cfg.KRC.FEATURE_CONSOLIDATION
        self.width = self.model.members[0].heads.weight.shape[1] * (2 if self.fused else 1)
        self.flip = cfg.TEST.FLIP.ENABLED
        self.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        return F.normalize(flip_averaged(self.model, images, self.flip))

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
        for value in self._deciding_tensors():
            digest.update(value.cpu().contiguous().numpy().tobytes())
        return digest.hexdigest()

    def _deciding_tensors(self) -> Iterator[Tensor]:
        for member in self.model.members[: 2 if self.fused else 1]:
            yield from (member.pixel_mean, member.pixel_std)
            for part in (member.backbone, member.heads.pool_layer, member.heads.bottleneck):
                yield from tensors_in(part.state_dict()).values()
        if self.fused and isinstance(self.model, ModelPair) and self.model.gate is not None:
            yield from self.model.gate.buffers()

"""The working and the memory model as one module."""

from typing import Any

import torch
from fastreid.config import CfgNode, configurable
from torch import Tensor, nn

from reidbridge.config import with_overrides
from reidbridge.krc.distillation import with_distillation
from reidbridge.krc.gate import MemoryGate
from reidbridge.modeling.interface import Encoder
from reidbridge.modeling.teacher import WithTeacher, blend
from reidbridge.modeling.weights.files import State, load_strictly, member_state


class Concatenation(nn.Module):
    """Eq. 10."""

    def forward(self, *embeddings: Tensor) -> Tensor:
        return torch.cat(embeddings, 1)


class ModelPair(WithTeacher):
    """The memory model teaches (Eq. 4), is refreshed (Eq. 8), and is consolidated (Eq. 9 and 10).

    There is no memory model at the first site.

    Args:
        fuse: whether the embedding joins those of both models.
        merges: whether the site will end by merging the two, so that even a memory model
            which teaches nothing is needed.
        teaching: the arguments of `WithTeacher`.
    """

    kind = "pair"
    gate: MemoryGate | None  # from the end of a site to the start of the next

    @configurable
    def __init__(self, *, fuse: bool = True, merges: bool = False, **teaching: Any) -> None:
        super().__init__(**teaching)
        self.fuse, self.merges, self.gate = fuse, merges, None

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        return super().from_config(with_distillation(cfg)) | {
            "trained": cfg.KRC.REFRESH,
            "fuse": cfg.KRC.FEATURE_CONSOLIDATION and not cfg.KRC.MERGE,
            "merges": bool(cfg.KRC.MERGE),
        }

    @classmethod
    def without_losses(cls, cfg: CfgNode) -> CfgNode:
        return with_overrides(super().without_losses(cfg), ["KRC.DISTILLATION", "none"])

    def enter_site(self, cfg: CfgNode) -> None:
        self.teacher_rate = cfg.KRC.MEMORY_LR_FACTOR

    def remember(self) -> None:
        if self.merges or self._rows_taught():
            self._copy_working()

    def teachers_term(self, name: str) -> str:
        """The paper calls the memory model's distillation its calibration (Eq. 5)."""
        return "loss_cali" if name == "loss_anti" else super().teachers_term(name)

    def for_inference(self) -> Encoder:
        if self.memory is None or not self.fuse:
            return super().for_inference()
        return Encoder([self.working, self.memory], self.gate or Concatenation())

    def consolidate(self, working_share: float) -> None:
        """Eq. 9: blend the memory model, statistics too, into the working model, and drop it."""
        if self.memory is not None and working_share < 1:
            blend(self.working, self.memory, 1 - working_share)
        self.memory = self.gate = None

    def load_weights(self, state: State, source: object) -> None:
        super().load_weights(state, source)
        if self.gate is not None:
            load_strictly(self.gate, member_state(state, "gate"), source, lambda _: False)

    def _make_room(self, state: State, prefix: str, *_: Any) -> None:
        super()._make_room(state, prefix)
        if self.gate is None and member_state(state, f"{prefix}gate"):
            self.gate = MemoryGate(self.working.heads.weight.shape[1]).to(self.working.device)

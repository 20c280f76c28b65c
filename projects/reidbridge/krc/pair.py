"""The working and the memory model as one module."""

import copy
from typing import Any

import torch
from fastreid.config import CfgNode, configurable
from torch import Tensor, nn

from reidbridge.krc.gate import MemoryGate
from reidbridge.krc.losses import ONE_SIDED, distillation
from reidbridge.modeling.losses.base import STATISTIC, add_terms
from reidbridge.modeling.baseline import (
    Batch,
    PairedBaseline,
    build_model,
    full_precision,
    member_state,
)
from reidbridge.modeling.weights.files import State, load_strictly

_REFERENCE_HALF, _CURRENT_HALF = 0, -1  # places in what `_halves` returns


class ModelPair(nn.Module):
    """Takes and returns what a `PairedBaseline` does. There is no memory model at the first site.

    Each distillation term detaches the other model, so one backward pass through the sum of all
    losses gives each model the gradient of its own objective (Eq. 4 and Eq. 8).
    """

    memory: PairedBaseline | None
    gate: MemoryGate | None  # from the end of a site to the start of the next

    @configurable
    def __init__(
        self,
        *,
        working: PairedBaseline,
        form: str = "mean_logits",
        temperature: float = 2.0,
        refresh: bool = True,
        fuse: bool = True,
    ) -> None:
        super().__init__()
        self.working, self.memory, self.gate = working, None, None
        self.form, self.temperature, self.refresh, self.fuse = form, temperature, refresh, fuse
        self.register_load_state_dict_pre_hook(ModelPair._make_room)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        return {
            "working": build_model(cfg),
            "form": cfg.KRC.DISTILLATION,
            "temperature": cfg.KRC.TEMPERATURE,
            "refresh": cfg.KRC.REFRESH,
            "fuse": cfg.KRC.FEATURE_CONSOLIDATION,
        }

    @property
    def members(self) -> list[PairedBaseline]:
        return [self.working] if self.memory is None else [self.working, self.memory]

    def train(self, mode: bool = True) -> "ModelPair":
        super().train(mode)
        if self.memory is not None and not self.refresh:
            self.memory.eval()
        return self

    def forward(self, batch: Batch | Tensor) -> Any:
        if self.memory is None or not (self.training or self.fuse):
            return self.working(batch)
        if not self.training:
            parts = [self.working(batch), self.memory(batch)]
            return torch.cat(parts, 1) if self.gate is None else self.gate(*parts)  # Eq. 10
        assert not isinstance(batch, Tensor)

        outputs = self.working.outputs(batch)
        losses = self.working.losses_of(outputs)
        half = _REFERENCE_HALF if self.form == "replay" else _CURRENT_HALF
        remembered = self.memory.outputs(batch if self.refresh else _half_alone(batch, half))
        classes = batch["first_class" if self.form in ONE_SIDED else "classes"]
        working, memory = (
            _halves(side.logits[side.real, :classes], side.reference_rows > 0)[half]
            for side in (outputs, remembered)
        )
        with full_precision(self.working.device):
            more = {"loss_anti": distillation(working, memory, self.temperature, self.form)}
            if self.refresh:
                more["loss_cali"] = distillation(memory, working, self.temperature, self.form)
                for name, loss in self.memory.losses_of(remembered).items():
                    if not name.startswith(STATISTIC):
                        more[f"{name}_memory"] = loss
        add_terms(losses, more)
        return losses

    def remember(self) -> None:
        """Make the memory model a copy of the working model."""
        self.memory = copy.deepcopy(self.working)
        if not self.refresh:
            self.memory.requires_grad_(False)
        self.train(self.training)

    @torch.no_grad()
    def consolidate(self, working_share: float) -> None:
        """Eq. 9: blend the memory model, statistics too, into the working model, and drop it."""
        if self.memory is not None and working_share < 1:
            remembered = self.memory.state_dict()
            for name, value in self.working.state_dict().items():
                if value.is_floating_point():
                    value.lerp_(remembered[name], 1 - working_share)
        self.memory = self.gate = None

    def load_weights(self, state: State, source: object) -> None:
        """Start from any re-ID checkpoint, with its memory model and gate if it has them."""
        self._make_room(state, "")
        self.working.load_weights(state, source)
        if remembered := member_state(state, "memory"):
            self.members[1].load_weights(remembered, source)
        if self.gate is not None:
            load_strictly(self.gate, member_state(state, "gate"), source, lambda _: False)

    def _make_room(self, state: State, prefix: str, *_: Any) -> None:
        if self.memory is None and member_state(state, f"{prefix}memory"):
            self.remember()
        if self.gate is None and member_state(state, f"{prefix}gate"):
            self.gate = MemoryGate(self.working.heads.weight.shape[1]).to(self.working.device)


def _halves(rows: Tensor, reference: bool) -> tuple[Tensor, ...]:
    """The reference half, if there is one, and then the current half."""
    return rows.chunk(2 if reference else 1)


def _half_alone(batch: Batch, half: int) -> Batch:
    rows = {
        key: _halves(value, batch["reference"])[half]
        for key, value in batch.items()
        if isinstance(value, Tensor)
    }
    return {**batch, **rows, "reference": False}

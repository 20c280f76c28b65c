"""A network with a teacher, so that distillation is a loss head like any other."""

import copy
from dataclasses import replace
from typing import Any

import torch
from fastreid.config import CfgNode, configurable
from torch import Tensor

from reidbridge.modeling.baseline import PairedBaseline, build_baseline
from reidbridge.modeling.interface import Batch, ReIDModel
from reidbridge.modeling.losses.base import STATISTIC, Outputs, add_terms, loss_heads
from reidbridge.modeling.weights.files import State, member_state


class WithTeacher(ReIDModel):
    """The `working` network, and from `remember` on a copy of it, `memory`, which teaches it.

    Loss heads find the teacher's view of the batch in `Outputs.teacher`. A trained teacher has
    the same losses, with the working network as its own teacher. Each side's `teacher` is
    detached, so one backward pass gives each network the gradient of its own losses.

    Args:
        working: the network that learns.
        trained: whether the optimiser updates the teacher too.
        momentum: otherwise, the share of the teacher that survives each step, the rest being
            the working network's weights. 1 keeps it frozen.
    """

    kind = "taught"
    memory: PairedBaseline | None

    @configurable
    def __init__(
        self, *, working: PairedBaseline, trained: bool = False, momentum: float = 1.0
    ) -> None:
        super().__init__()
        self.working, self.memory = working, None
        self.trained = trained and bool(self._rows_taught())
        self.momentum, self.teacher_rate = momentum, 1.0
        self.register_load_state_dict_pre_hook(type(self)._make_room)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        return {"working": build_baseline(cfg), "momentum": cfg.MODEL.TEACHER.MOMENTUM}

    def learners(self) -> dict[PairedBaseline, float]:
        if self.memory is None or not self.trained:
            return super().learners()
        return {self.working: 1.0, self.memory: self.teacher_rate}

    def train(self, mode: bool = True) -> "WithTeacher":
        super().train(mode)
        if self.memory is not None and not self.trained:
            self.memory.eval()
        return self

    def forward(self, batch: Batch | Tensor) -> Any:
        if not self.training:
            return self.for_inference()(batch)
        assert not isinstance(batch, Tensor), "Training takes a dict with labels."
        if self.memory is None or not self._rows_taught() or not batch.get("taught", True):
            return self.working(batch)
        outputs = self.working.outputs(batch)
        taught = self.memory.outputs(batch) if self.trained else self._ask(self.memory, batch)
        losses = self.working.losses_of(replace(outputs, teacher=taught.detach()))
        if self.trained:
            own = self.memory.losses_of(replace(taught, teacher=outputs.detach()))
            terms = (name for name in own if not name.startswith(STATISTIC))
            add_terms(losses, {self.teachers_term(name): own[name] for name in terms})
        return losses

    def teachers_term(self, name: str) -> str:
        """What a trained teacher's term is logged as."""
        return f"{name}_memory"

    def _ask(self, teacher: PairedBaseline, batch: Batch) -> Outputs:
        """Only about one half, if that is all that the loss heads need."""
        wanted = self._rows_taught()
        if not batch["reference"] or wanted not in ({"reference"}, {"current"}):
            return teacher.outputs(batch)
        half = int(wanted == {"current"})
        rows = {key: v.chunk(2)[half] for key, v in batch.items() if isinstance(v, Tensor)}
        outputs = teacher.outputs({**batch, **rows, "reference": False})
        return outputs if half else replace(outputs, reference_rows=len(outputs.labels))

    def _rows_taught(self) -> set[str]:
        return {head.needs_teacher for head in self.working.loss_heads() if head.needs_teacher}

    def remember(self) -> None:
        if self._rows_taught():
            self._copy_working()

    def _copy_working(self) -> None:
        self.memory = copy.deepcopy(self.working)
        if not self.trained:
            self.memory.requires_grad_(False)
        self.train(self.training)

    @property
    def _is_average(self) -> bool:
        return not self.trained and self.momentum < 1

    def after_relabel(self) -> None:
        """A class's number may now mean another person, so its row cannot be averaged."""
        if self.memory is not None and self._is_average:
            self.memory.heads.weight.copy_(self.working.heads.weight.detach())

    def after_step(self) -> None:
        if self.memory is not None and self._is_average:
            blend(self.memory, self.working, 1 - self.momentum)

    def load_weights(self, state: State, source: object) -> None:
        self._make_room(state, "")
        self.working.load_weights(state, source)
        if self.memory is not None and (remembered := member_state(state, "memory")):
            self.memory.load_weights(remembered, source)

    def _make_room(self, state: State, prefix: str, *_: Any) -> None:
        if self.memory is None and member_state(state, f"{prefix}memory"):
            self._copy_working()


@torch.no_grad()
def blend(network: PairedBaseline, other: PairedBaseline, share: float) -> None:
    """Move a network's weights and statistics that `share` of the way to another's.

    A loss head's memory may have another size in each, and then stays as it is.
    """
    theirs = other.state_dict()
    for name, value in network.state_dict().items():
        if value.is_floating_point() and value.shape == theirs[name].shape:
            value.lerp_(theirs[name], share)


def build_model(cfg: CfgNode) -> ReIDModel:
    """The network of a config, with a teacher if one of its loss heads needs one."""
    taught = any(head.needs_teacher for head in loss_heads(cfg).values())
    return (WithTeacher if taught else PairedBaseline).build(cfg)

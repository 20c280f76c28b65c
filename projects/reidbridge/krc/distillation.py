"""The loss heads that KRC.DISTILLATION chooses from."""

from typing import Any

import torch
import torch.nn.functional as F
from fastreid.config import CfgNode, configurable
from torch import Tensor

from reidbridge.config import with_overrides
from reidbridge.errors import UserError, suggest
from reidbridge.krc.keys import SHORT_NAMES
from reidbridge.modeling.losses.base import LossHead, Outputs, Rows
from reidbridge.registry import REID_HEADS_REGISTRY, entries


def with_distillation(cfg: CfgNode) -> CfgNode:
    """The config with the head that KRC.DISTILLATION names as its last loss."""
    if (given := cfg.KRC.DISTILLATION) == "none":
        return cfg
    taught = [
        name
        for name, head in entries(REID_HEADS_REGISTRY).items()
        if getattr(head, "needs_teacher", None)
    ]
    if (name := SHORT_NAMES.get(given, given)) not in taught:
        raise UserError(
            f"KRC.DISTILLATION cannot be {given!r}. "
            f"{suggest(given, [*SHORT_NAMES, 'none', *taught])}\n"
            "A loss head of your own must set needs_teacher, and be named with --import."
        )
    return with_overrides(cfg, ["MODEL.LOSSES.NAME", [*cfg.MODEL.LOSSES.NAME, name]])


class _LogitDistillation(LossHead):
    """T² times a divergence of the two models' predictions at temperature T."""

    needs_teacher: Rows = "current"

    @configurable
    def __init__(self, *, temperature: float = 2.0) -> None:
        super().__init__()
        self.temperature = temperature

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        return {"temperature": cfg.KRC.TEMPERATURE}

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        if outputs.teacher is None:
            return {}
        classes = None if self.needs_teachers_classes else outputs.first_class
        if classes == 0:
            raise UserError(
                f"{type(self).__name__} guards the classes of a source or of earlier sites, and "
                "this run has neither. Use MeanLogitsLoss or JensenShannonLoss."
            )
        own, other = (
            side.logits[getattr(side, self.needs_teacher), :classes] / self.temperature
            for side in (outputs, outputs.teacher)
        )
        return {"loss_anti": self.loss(own, other)}

    def loss(self, own: Tensor, other: Tensor) -> Tensor:
        """Of [N, classes] logits that are already divided by T."""
        raise NotImplementedError


@REID_HEADS_REGISTRY.register()
class JensenShannonLoss(_LogitDistillation):
    """Eq. 1 and Eq. 5: T²/2 · [KL(p‖m) + KL(q‖m)], where m is the mean of p and q."""

    needs_teachers_classes = True

    def loss(self, own: Tensor, other: Tensor) -> Tensor:
        log_p, log_q = own.log_softmax(1), other.log_softmax(1)
        log_m = self.middle(own, other, log_p, log_q).log_softmax(1)
        return self.temperature**2 / 2 * (_divergence(log_p, log_m) + _divergence(log_q, log_m))

    def middle(self, own: Tensor, other: Tensor, log_p: Tensor, log_q: Tensor) -> Tensor:
        return torch.logaddexp(log_p, log_q)


@REID_HEADS_REGISTRY.register()
class MeanLogitsLoss(JensenShannonLoss):
    """The same as the authors' code has it: m is the softmax of the mean logits."""

    def middle(self, own: Tensor, other: Tensor, log_p: Tensor, log_q: Tensor) -> Tensor:
        return (own + other) / 2


@REID_HEADS_REGISTRY.register()
class LwFLoss(_LogitDistillation):
    """T² · KL(q‖p) over the earlier classes, on the current half (Li and Hoiem, ECCV 2016)."""

    def loss(self, own: Tensor, other: Tensor) -> Tensor:
        return self.temperature**2 * _divergence(other.log_softmax(1), own.log_softmax(1))


@REID_HEADS_REGISTRY.register()
class ReplayLoss(LwFLoss):
    """The same on the reference half, which the teacher knows."""

    needs_teacher = "reference"


def _divergence(log_p: Tensor, log_q: Tensor) -> Tensor:
    return F.kl_div(log_q, log_p, reduction="batchmean", log_target=True)

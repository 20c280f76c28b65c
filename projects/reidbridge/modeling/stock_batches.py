"""Batches from fast-reid's own training loader, which know nothing of sites and halves."""

from typing import TYPE_CHECKING

import torch

from reidbridge.errors import UserError
from reidbridge.modeling.interface import Batch
from reidbridge.modeling.layers.norm import DomainNorm
from reidbridge.modeling.losses.base import LossHead

if TYPE_CHECKING:
    from reidbridge.modeling.baseline import PairedBaseline

_TRAINER = "Train with reidbridge.SiteTrainer"


def completed(batch: Batch, model: "PairedBaseline") -> Batch:
    """With what reidbridge's trainers add. Refused if a part of `model` would sit idle."""
    classes, reference = len(model.heads.weight), batch.get("reference", False)
    if not classes:
        raise UserError("The classifier has no rows. Set MODEL.HEADS.NUM_CLASSES.")
    norms = [module for module in model.modules() if isinstance(module, DomainNorm)]
    if not reference and (model.mixes or any(norm.domains > 1 for norm in norms)):
        raise UserError(
            f"This {type(model).__name__} learns from a source and a target half, and the batch "
            f'is one.\n{_TRAINER}, or join two batches, the source first, with "reference": True.'
        )
    rows = len(batch["images"]) // (2 if reference else 1)
    if any(rows % (norm.group_size or 1) for norm in norms):
        raise UserError(f"MODEL.BN.GROUP_SIZE must divide the {rows} images of a domain, or be 0.")
    for head in model.loss_heads():
        _check_ready(head)
    unknown = torch.zeros_like(batch["targets"])
    return {"indices": unknown, "first_class": 0, **batch} | {
        "reference": reference,
        "classes": classes,
    }


def _check_ready(head: LossHead) -> None:
    name = type(head).__name__
    if head.needs_teacher:
        raise UserError(f"{name} needs a teacher. {_TRAINER}, which keeps one.")
    if any(not buffer.numel() for buffer in head.buffers()):
        for call in ("start_site", "relabel"):
            if getattr(type(head), call) is not getattr(LossHead, call):
                raise UserError(
                    f"{name} keeps a memory of the training images, which is still empty.\n"
                    f"{_TRAINER}, or call the model's {call} before the first step."
                )

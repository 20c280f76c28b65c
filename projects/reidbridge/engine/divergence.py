"""Telling a ruined model from a sound one, before it is saved."""

import numpy as np
import torch.nn.functional as F
from torch import nn

from reidbridge.data.pool import Pool
from reidbridge.errors import UserError
from reidbridge.evaluation.extraction import Extractor

_PROBES = 16
_LEAST_SPREAD = 1e-6  # of unit-length embeddings, where float32's rounding begins


def diverged(what: str) -> UserError:
    return UserError(
        f"Training diverged: {what}. No checkpoint was overwritten.\n"
        "Lower SOLVER.BASE_LR, or turn SOLVER.AMP.ENABLED off, and pass --resume. If it happens "
        "again at once, the last checkpoint is too far gone: start afresh in another OUTPUT_DIR."
    )


def check_sound(model: nn.Module, extract: Extractor, pool: Pool) -> None:
    """Finite weights can still overflow in evaluation, or map every image to one point."""
    if broken := [name for name, value in model.state_dict().items() if not value.isfinite().all()]:
        raise diverged(f"{broken[0]} became NaN or infinite")
    _, distinct = np.unique(pool.digests, return_index=True)
    rows = distinct[:: -(-len(distinct) // _PROBES)]
    embeddings = extract(model, [pool.paths[row] for row in rows])
    if not embeddings.square().sum().isfinite():
        raise diverged("the embeddings became NaN or infinite")
    directions = F.normalize(embeddings)
    if len(rows) > 1 and (directions - directions[0]).abs().max() < _LEAST_SPREAD:
        raise diverged("every image now has the same embedding")

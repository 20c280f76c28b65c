"""What a loss head is given, and the heads that fast-reid's loss names stand for."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch.nn.functional as F
from fastreid.config import CfgNode, configurable
from fastreid.modeling.losses import pairwise_circleloss, pairwise_cosface, triplet_loss
from torch import Tensor, nn

from reidbridge.modeling.layers.resizing import adopt_saved_shapes
from reidbridge.registry import REID_HEADS_REGISTRY

STATISTIC = "stats/"  # the prefix of entries that are logged but not added to the loss
_LOGGED_BESIDE_TERMS = ("total_loss", "lr", "iteration", "site", "format_version")


@dataclass(frozen=True)
class Outputs:
    """The model's view of the global batch, in float32 and the same on every rank.

    Rows are R reference images, then C current images, then M mixtures. R and M may be 0.
    """

    features: Tensor  # [R + C + M, F], for metric losses (MODEL.HEADS.NECK_FEAT)
    embeddings: Tensor  # [R + C + M, D], after the neck
    logits: Tensor  # [R + C + M, active classes]
    labels: Tensor  # [R + C]
    cameras: Tensor  # [R + C], numbered within each half
    indices: Tensor  # [R + C], each image's number within its half's data
    reference_rows: int
    factors: Tensor | None = None  # [M, 2], the shares of reference and current in each mixture

    @property
    def reference(self) -> slice:
        return slice(0, self.reference_rows)

    @property
    def current(self) -> slice:
        return slice(self.reference_rows, len(self.labels))

    @property
    def real(self) -> slice:
        return slice(0, len(self.labels))

    @property
    def mixed(self) -> slice:
        return slice(len(self.labels), None)


@dataclass(frozen=True)
class Labelling:
    """The N training images of the current site, each time that their labels are set."""

    embeddings: Tensor  # [N, D], unit length
    labels: Tensor  # [N] classifier rows; -1 for outliers
    cameras: Tensor  # [N]
    first_class: int  # the rows before it belong to the reference


class LossHead(nn.Module):
    """A term of the loss. Register a subclass and list it in MODEL.LOSSES.NAME.

    It is built as ``cls(cfg)``. Keep any state in buffers, which checkpoints save at any shape.
    """

    def __init__(self, cfg: CfgNode | None = None) -> None:
        super().__init__()
        self.register_load_state_dict_pre_hook(adopt_saved_shapes)

    def start_site(self, images: int, batch_size: int, feature_width: int) -> None:
        """Prepare for a site at which the two halves draw on `images` in all."""

    def relabel(self, labelling: Labelling) -> None:
        """Take note of new labels: once at a labelled site, each epoch at an unlabelled one."""

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        """Weighted scalar losses by name. Names that start with ``stats/`` are only logged."""
        raise NotImplementedError


@REID_HEADS_REGISTRY.register()
class CrossEntropyLoss(LossHead):
    """Smoothed cross-entropy of both halves.

    Where the prediction bridge trains the mixtures, this term gives up its share μ1 (IDM Eq. 9).
    """

    @configurable
    def __init__(self, *, smoothing: float, weight: float = 1.0, bridge_share: float = 0.0) -> None:
        super().__init__()
        self.smoothing, self.weight, self.bridge_share = smoothing, weight, bridge_share

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        bridged = "BridgePredictionLoss" in cfg.MODEL.LOSSES.NAME
        return {
            "smoothing": cfg.MODEL.LOSSES.CE.EPSILON,
            "weight": cfg.MODEL.LOSSES.CE.SCALE,
            "bridge_share": cfg.MODEL.IDM.MU1 if bridged else 0.0,
        }

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        weight = self.weight * (1 if outputs.factors is None else 1 - self.bridge_share)
        logits = outputs.logits[outputs.real]
        loss = F.cross_entropy(logits, outputs.labels, label_smoothing=self.smoothing)
        return {"loss_cls": weight * loss}


@REID_HEADS_REGISTRY.register()
class TripletLoss(LossHead):
    """fast-reid's triplet loss over both halves together."""

    @configurable
    def __init__(
        self, *, margin: float, weight: float = 1.0, normalise: bool = False, hard: bool = True
    ) -> None:
        super().__init__()
        self.weight, self.options = weight, (margin, normalise, hard)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        options = cfg.MODEL.LOSSES.TRI
        return {
            "margin": options.MARGIN,
            "weight": options.SCALE,
            "normalise": options.NORM_FEAT,
            "hard": options.HARD_MINING,
        }

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        loss = triplet_loss(outputs.features[outputs.real], outputs.labels, *self.options)
        return {"loss_triplet": self.weight * loss}


class _PairwiseLoss(LossHead):
    key: str
    function: Any

    @configurable
    def __init__(self, *, margin: float, gamma: float, weight: float = 1.0) -> None:
        super().__init__()
        self.weight, self.options = weight, (margin, gamma)

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        options = cfg.MODEL.LOSSES[cls.key]
        return {"margin": options.MARGIN, "gamma": options.GAMMA, "weight": options.SCALE}

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        loss = self.function(outputs.features[outputs.real], outputs.labels, *self.options)
        return {f"loss_{self.key.lower()}": self.weight * loss}


@REID_HEADS_REGISTRY.register()
class CircleLoss(_PairwiseLoss):
    key, function = "CIRCLE", staticmethod(pairwise_circleloss)


@REID_HEADS_REGISTRY.register()
class Cosface(_PairwiseLoss):
    key, function = "COSFACE", staticmethod(pairwise_cosface)


def add_terms(terms: dict[str, Tensor], more: Mapping[str, Tensor]) -> None:
    """Add losses and statistics, replacing none: a name that is taken gets _2, _3 and so on."""
    for name, value in more.items():
        taken = {other.removeprefix(STATISTIC) for other in (*terms, *_LOGGED_BESIDE_TERMS)}
        names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        terms[next(free for free in names if free.removeprefix(STATISTIC) not in taken)] = value


def row_distances(left: Tensor, right: Tensor) -> Tensor:
    """[N] Euclidean distances between matching rows, with a finite gradient at 0."""
    return (left - right).square().sum(1).clamp_min(1e-12).sqrt()

"""What a loss head is, and what it is given."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from fastreid.config import CfgNode
from torch import Tensor, nn

from reidbridge.modeling.layers.resizing import adopt_saved_shapes
from reidbridge.registry import REID_HEADS_REGISTRY, lookup_subclass

Rows = Literal["reference", "current", "real"]  # the names of slices of `Outputs`

STATISTIC = "stats/"  # the prefix of entries that are logged but not added to the loss
_LOGGED_BESIDE_TERMS = ("total_loss", "lr", "iteration", "site", "format_version")


class Guidance(NamedTuple):
    """What MODEL.GUIDE says of the current site."""

    rows: Tensor  # [images, G], centred on each camera and of unit length
    share: float  # its weight in this epoch, from 0 to 1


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
    first_class: int = 0  # the logits before it are those of the source or of earlier sites
    # The teacher's view, without gradients, of at least the rows that a head `needs_teacher` for.
    teacher: "Outputs | None" = None
    guidance: Guidance | None = None  # its rows go by the current half's `indices`

    def detach(self) -> "Outputs":
        tensors = {name: v.detach() for name, v in vars(self).items() if isinstance(v, Tensor)}
        return replace(self, **tensors)  # type: ignore[arg-type]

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
    earlier_rows: Tensor | None = None  # [first_class, D] of the classifier; at first, centroids


class LossHead(nn.Module):
    """A term of the loss. Register a subclass and list it in MODEL.LOSSES.NAME.

    It is built as ``cls(cfg)``. Keep any state in buffers, which checkpoints save at any shape.

    Attributes:
        needs_teacher: the rows for which the head reads `Outputs.teacher`. Setting it gives the
            model a teacher. There is none at the first site of a stream.
        needs_teachers_classes: whether it reads the teacher's logits from `first_class` on, which
            a frozen teacher cannot give for clusters.
    """

    needs_teacher: Rows | None = None
    needs_teachers_classes = False

    def __init__(self, cfg: CfgNode | None = None) -> None:
        super().__init__()
        self.register_load_state_dict_pre_hook(adopt_saved_shapes)

    @classmethod
    def classification_share(cls, cfg: CfgNode) -> float:
        """The share of the cross-entropy that this head takes over in a batch with mixtures."""
        return 0.0

    def start_site(self, images: int, batch_size: int, feature_width: int) -> None:
        """Prepare for a site.

        Args:
            images: how many the two halves draw on in all.
            batch_size: the real rows of the global batch.
            feature_width: the columns of `Outputs.features`.
        """

    def relabel(self, labelling: Labelling) -> None:
        """Take note of new labels: once at a labelled site, each epoch at an unlabelled one."""

    def forget(self, classes: Tensor) -> None:
        """Drop all that is remembered of the people with those [K] classifier rows.

        Unless this is overridden, every matrix among the buffers is set to zero.
        """
        for buffer in self.buffers():
            if buffer.ndim > 1:
                buffer.zero_()

    def forward(self, outputs: Outputs) -> dict[str, Tensor]:
        """Weighted scalar losses by name. Names that start with ``stats/`` are only logged."""
        raise NotImplementedError


def loss_heads(cfg: CfgNode) -> dict[str, type[LossHead]]:
    """The classes that MODEL.LOSSES.NAME lists."""
    return {
        name: lookup_subclass(REID_HEADS_REGISTRY, name, "MODEL.LOSSES.NAME", LossHead)
        for name in cfg.MODEL.LOSSES.NAME
    }


def add_terms(terms: dict[str, Tensor], more: Mapping[str, Tensor]) -> None:
    """Add losses and statistics, replacing none: a name that is taken gets _2, _3 and so on."""
    for name, value in more.items():
        taken = {other.removeprefix(STATISTIC) for other in (*terms, *_LOGGED_BESIDE_TERMS)}
        names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
        terms[next(free for free in names if free.removeprefix(STATISTIC) not in taken)] = value


def row_distances(left: Tensor, right: Tensor) -> Tensor:
    """[N] Euclidean distances between matching rows, with a finite gradient at 0."""
    return (left - right).square().sum(1).clamp_min(1e-12).sqrt()

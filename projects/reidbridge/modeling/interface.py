"""What the trainer, checkpoints and deployment may ask of a model."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from fastreid.config import CfgNode
from torch import Tensor, nn

from reidbridge.config import with_overrides
from reidbridge.errors import UserError
from reidbridge.modeling.weights.files import State, tensors_in

if TYPE_CHECKING:
    from reidbridge.modeling.baseline import PairedBaseline

Batch = Mapping[str, Any]

_KINDS: dict[str, type["ReIDModel"]] = {}


class ReIDModel(nn.Module):
    """One network, or several that are trained together.

    In training it maps a batch to a dict of losses. In evaluation it maps [N, 3, H, W] RGB in
    0-255, or a dict with such "images", to the [N, D] embeddings that `for_inference` gives.
    A subclass whose state dict has a layout of its own names a new `kind`, which checkpoints keep.
    """

    kind: ClassVar[str]
    working: "PairedBaseline"  # the network that learns at the full rate

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            _KINDS[cls.kind] = cls

    @classmethod
    def build(cls, cfg: CfgNode) -> "ReIDModel":
        """The model of this kind that a config describes, on the CPU."""
        return cls(cfg)

    @classmethod
    def without_losses(cls, cfg: CfgNode) -> CfgNode:
        """The config of a model that only embeds, and so needs no user's loss head."""
        return with_overrides(cfg, ["MODEL.LOSSES.NAME", ()])

    def learners(self) -> dict["PairedBaseline", float]:
        """The networks that the optimiser updates, each with its share of the learning rate."""
        return {self.working: 1.0}

    def enter_site(self, cfg: CfgNode) -> None:
        """Read the keys that may differ from site to site. Also called on resuming."""

    def remember(self) -> None:
        """Take the present weights as the teacher, if this model has one."""

    def after_relabel(self) -> None:
        """The learners' classifiers have been rewritten for new labels."""

    def after_step(self) -> None:
        """The optimiser has taken a step."""

    def for_inference(self) -> "Encoder":
        """What computes the embeddings. It shares this model's modules."""
        return Encoder([self.working])

    def load_weights(self, state: State, source: object) -> None:
        """Load all that embeddings depend on from any re-ID checkpoint, or refuse."""
        raise NotImplementedError


def model_of_kind(kind: str) -> type[ReIDModel]:
    if kind not in _KINDS:
        raise UserError(
            f"The checkpoint holds a model of the kind {kind!r}, which is not known here.\n"
            "Name the module that defines it with --import."
        )
    return _KINDS[kind]


class Encoder(nn.Module):
    """[N, 3, H, W] RGB in 0-255 to [N, `width`] embeddings.

    Args:
        networks: each embeds every image. The first is the working one.
        fusion: joins their embeddings side by side, if there are several.
    """

    def __init__(
        self, networks: Sequence["PairedBaseline"], fusion: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.networks, self._registered = list(networks), nn.ModuleList(networks)
        self.fusion = fusion

    @property
    def width(self) -> int:
        return sum(network.heads.weight.shape[1] for network in self.networks)

    def forward(self, images: Batch | Tensor) -> Tensor:
        parts = [network(images) for network in self.networks]
        return parts[0] if self.fusion is None else self.fusion(*parts)

    def deciding_tensors(self) -> Iterator[Tensor]:
        """Those that the embeddings depend on. Stored embeddings rely on this order."""
        for network in self.networks:
            yield from (network.pixel_mean, network.pixel_std)
            for part in (network.backbone, network.heads.pool_layer, network.heads.bottleneck):
                yield from tensors_in(part.state_dict()).values()
        if self.fusion is not None:
            yield from self.fusion.state_dict().values()


def unit_length(rows: Tensor) -> Tensor:
    """F.normalize, without the shape arithmetic that onnxruntime would keep off a GPU."""
    return rows / rows.norm(dim=1, keepdim=True).clamp_min(1e-12)


def flip_averaged(model: nn.Module, images: Tensor, flip: bool) -> Tensor:
    """fast-reid's flip test."""
    return (model(images) + model(images.flip(3))) / 2 if flip else model(images)

"""The meta-architecture that every recipe shares."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import torch
from fastreid.config import CfgNode, configurable
from torch import Tensor, nn

from reidbridge.config import chosen, get_cfg, with_overrides
from reidbridge.distributed import gather_rows
from reidbridge.errors import UserError, suggest
from reidbridge.modeling import stock_batches
from reidbridge.modeling.backbones.build import build_backbone
from reidbridge.modeling.backbones.stages import chain, probe
from reidbridge.modeling.interface import Batch, ReIDModel
from reidbridge.modeling.layers.head import HybridHead
from reidbridge.modeling.layers.norm import DomainNorm, split_norms
from reidbridge.modeling.losses.base import (
    STATISTIC,
    Labelling,
    LossHead,
    Outputs,
    add_terms,
    loss_heads,
)
from reidbridge.modeling.losses.guide import GuideLoss
from reidbridge.modeling.weights.files import State, member_state
from reidbridge.modeling.weights.foreign import load_weights
from reidbridge.registry import META_ARCH_REGISTRY, REID_HEADS_REGISTRY, entries, lookup_subclass

# So that a stock fast-reid config builds the same network here.
_STAND_INS = {"Baseline": "PairedBaseline", "EmbeddingHead": "HybridHead"}


def full_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, enabled=False)


@META_ARCH_REGISTRY.register()
class PairedBaseline(ReIDModel):
    """fast-reid's baseline for batches of a reference half followed by a current half.

    A training batch holds this rank's rows:

    - "images", and [N] "targets", "camids" and "indices";
    - "reference": whether the first half of the rows is a reference half;
    - "first_class" and "classes": the current site's rows of the classifier;
    - "guidance", with MODEL.GUIDE.

    One from fast-reid's own loader will do. A subclass overrides `encode`.

    Args:
        backbone: [N, 3, H, W] to feature maps.
        heads: pooling, the neck and the classifier.
        losses: the loss heads by name.
        pixel_mean, pixel_std: of each colour, in 0-255.
        feature_width: the columns of `Outputs.features`.
        per_domain: separate batch norms for the two halves.
        group_size: consecutive images that share statistics; 0 is all of a domain.
        first_group: running statistics follow each half's first group, and not all.
        compiled: run the backbone through torch.compile in training.
        after_mixing: the modules that also see mixtures, and so have a third domain.
        listed: the names of `losses`, each as often as it counts.
    """

    kind = "single"
    # Prefixes in checkpoints of this architecture that no embedding depends on.
    training_only: ClassVar[tuple[str, ...]] = ()

    pixel_mean: Tensor
    pixel_std: Tensor

    @configurable
    def __init__(
        self,
        *,
        backbone: nn.Module,
        heads: HybridHead,
        losses: Mapping[str, LossHead],
        pixel_mean: Sequence[float],
        pixel_std: Sequence[float],
        feature_width: int,
        listed: Sequence[str] = (),
        per_domain: bool = False,
        group_size: int = 0,
        first_group: bool = False,
        compiled: bool = False,
        after_mixing: Sequence[nn.Module] = (),
    ) -> None:
        super().__init__()
        self.backbone, self.heads, self.losses = backbone, heads, nn.ModuleDict(losses)
        self.feature_width, self.mixes = feature_width, bool(after_mixing)
        self.repeats = Counter(listed)  # a head that is listed twice counts twice
        for name, values in (("pixel_mean", pixel_mean), ("pixel_std", pixel_std)):
            self.register_buffer(name, torch.tensor([*map(float, values)]).view(1, 3, 1, 1), False)
        mixed = {norm: 3 for module in after_mixing for norm in module.modules() if per_domain}
        self.first_group = first_group
        split_norms(self, mixed, 2 if per_domain else 1, group_size)
        # Compiling a function, and not the module, leaves the state dict's names alone.
        self.run: Callable[[Sequence[nn.Module], Tensor], Tensor] = (
            torch.compile(chain, dynamic=False) if compiled else chain
        )

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        if "TRAINER" not in cfg:
            raise UserError("The config lacks reidbridge's keys. Call add_reidbridge_config(cfg).")
        losses = {name: head(cfg) for name, head in loss_heads(cfg).items()}
        if cfg.MODEL.GUIDE:
            losses["GuideLoss"] = GuideLoss(cfg)
        name = _STAND_INS.get(cfg.MODEL.HEADS.NAME, cfg.MODEL.HEADS.NAME)
        head = lookup_subclass(REID_HEADS_REGISTRY, name, "MODEL.HEADS.NAME", HybridHead)
        backbone = build_backbone(cfg)
        channels = probe(backbone, [backbone], cfg.INPUT.SIZE_TRAIN).shape[1]
        _check_width(cfg, channels)
        measured = ["MODEL.BACKBONE.FEAT_DIM", channels]
        if getattr(backbone, "pools_itself", False):  # GeM would cut off a token's negative half
            measured += ["MODEL.HEADS.POOL_LAYER", "Identity"]
        heads = head(with_overrides(cfg, measured))
        return {
            "backbone": backbone,
            "heads": heads,
            "losses": losses,
            "listed": cfg.MODEL.LOSSES.NAME,
            "pixel_mean": cfg.MODEL.PIXEL_MEAN,
            "pixel_std": cfg.MODEL.PIXEL_STD,
            "feature_width": channels if heads.neck_feat == "before" else heads.weight.shape[1],
            "per_domain": cfg.MODEL.BN.PER_DOMAIN,
            "group_size": cfg.MODEL.BN.GROUP_SIZE,
            "first_group": cfg.MODEL.BN.RUNNING == "first",
            "compiled": cfg.MODEL.COMPILE,
        }

    @classmethod
    def build(cls, cfg: CfgNode) -> "PairedBaseline":
        return build_baseline(cfg)

    @property
    def device(self) -> torch.device:
        return self.pixel_mean.device

    @property
    def working(self) -> "PairedBaseline":  # type: ignore[override]
        return self

    def forward(self, batch: Batch | Tensor) -> Any:
        if self.training:
            assert not isinstance(batch, Tensor), "Training takes a dict with labels."
            if "classes" in batch:
                return self.losses_of(self.outputs(batch))
            terms = self.losses_of(self.outputs(stock_batches.completed(batch, self)))
            # fast-reid's trainers add up every entry.
            return {name: term for name, term in terms.items() if not name.startswith(STATISTIC)}
        maps = self.backbone(
            self.normalise(batch if isinstance(batch, Tensor) else batch["images"])
        )
        with full_precision(self.device):
            return self.heads.embed(maps.float())[1]

    def normalise(self, images: Tensor) -> Tensor:
        return (images - self.pixel_mean) / self.pixel_std

    def encode(self, images: Tensor, reference: bool) -> tuple[Tensor, Tensor | None]:
        """This rank's feature maps, and the global [M, 2] factors if mixtures follow them.

        Args:
            images: [N, 3, H, W], normalised.
            reference: whether the first half of them is a reference half.
        """
        return self.run([self.backbone], images), None

    def outputs(self, batch: Batch) -> Outputs:
        halves = 2 if batch["reference"] else 1
        for norm in self.modules() if self.first_group else ():
            if isinstance(norm, DomainNorm):
                norm.passes = halves if norm.domains == 1 else 1
        maps, factors = self.encode(self.normalise(batch["images"]), batch["reference"])
        with full_precision(self.device):
            features, embeddings = self.heads.embed(maps.float())
            rows = gather_rows(torch.cat([features, embeddings], 1), halves + (factors is not None))
            features, embeddings = rows.split([features.shape[1], embeddings.shape[1]], 1)
            numbers = torch.stack([batch[key] for key in ("targets", "camids", "indices")], 1)
            labels, cameras, indices = gather_rows(numbers, halves).T.contiguous()
            logits = self.heads.classify(embeddings, labels, batch["classes"])
        reference_rows = len(labels) // 2 if batch["reference"] else 0
        per_row = features, embeddings, logits, labels, cameras, indices
        return Outputs(
            *per_row, reference_rows, factors, batch["first_class"], guidance=batch.get("guidance")
        )

    def losses_of(self, outputs: Outputs) -> dict[str, Tensor]:
        terms: dict[str, Tensor] = {}
        with full_precision(self.device):
            for name, head in self.losses.items():
                found = head(outputs)
                for _ in range(self.repeats[name] or 1):
                    add_terms(terms, found)
        return terms

    def start_site(self, first_class: int, capacity: int, images: int, batch_size: int) -> None:
        """Keep the classifier's rows before `first_class`, and make room for a new site's.

        Args:
            first_class: the rows to keep.
            capacity: the rows in all.
            images, batch_size: as for `LossHead.start_site`.
        """
        self.heads.resize(first_class, capacity)
        for head in self.loss_heads():
            head.start_site(images, batch_size, self.feature_width)

    def relabel(self, labelling: Labelling) -> None:
        self.heads.write_centroids(labelling.embeddings, labelling.labels, labelling.first_class)
        earlier = self.heads.weight.detach()[: labelling.first_class]
        for head in self.loss_heads():
            head.relabel(replace(labelling, earlier_rows=earlier))

    def load_weights(self, state: State, source: object) -> None:
        """Of a model with a teacher, the working network is taken."""
        architectures = entries(META_ARCH_REGISTRY).values()
        optional = [name for each in architectures for name in getattr(each, "training_only", ())]
        load_weights(self, member_state(state, "working") or state, source, tuple(optional))

    def loss_heads(self) -> list[LossHead]:
        return [head for head in self.losses.values() if isinstance(head, LossHead)]


def build_baseline(cfg: CfgNode) -> PairedBaseline:
    """The network that MODEL.META_ARCHITECTURE names, on the CPU."""
    name = _STAND_INS.get(cfg.MODEL.META_ARCHITECTURE, cfg.MODEL.META_ARCHITECTURE)
    key = "MODEL.META_ARCHITECTURE"
    model = lookup_subclass(META_ARCH_REGISTRY, name, key, PairedBaseline)(cfg)
    if "MODEL.FREEZE_LAYERS" in chosen(cfg) and cfg.SOLVER.FREEZE_ITERS:
        _check_patterns(cfg.MODEL.FREEZE_LAYERS, [name for name, _ in model.named_modules()])
    return model


def _check_patterns(patterns: Sequence[str], layers: Sequence[str]) -> None:
    for pattern in patterns:
        try:
            matches = any(re.match(pattern, layer) for layer in layers)
        except re.error:
            matches = False
        if not matches:
            raise UserError(
                f"MODEL.FREEZE_LAYERS: no layer's name starts with the pattern {pattern}. "
                f"{suggest(pattern, filter(None, layers))}"
            )


def _check_width(cfg: CfgNode, channels: int) -> None:
    """fast-reid needs MODEL.BACKBONE.FEAT_DIM set to what is measured here."""
    key, given = "MODEL.BACKBONE.FEAT_DIM", cfg.MODEL.BACKBONE.FEAT_DIM
    if key in chosen(cfg) and given not in (channels, get_cfg().MODEL.BACKBONE.FEAT_DIM):
        raise UserError(
            f"{key} {given} has no effect: this backbone gives {channels} channels.\n"
            "Leave it out. MODEL.HEADS.EMBEDDING_DIM sets the length of the embeddings."
        )

"""The meta-architecture that every recipe shares."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from fastreid.config import CfgNode, configurable
from fastreid.utils.registry import Registry
from torch import Tensor, nn

from reidbridge.config import chosen, get_cfg, with_overrides
from reidbridge.distributed import gather_rows
from reidbridge.errors import UserError, suggest
from reidbridge.modeling.backbones.build import build_backbone, chain, probe
from reidbridge.modeling.weights.foreign import load_weights
from reidbridge.modeling.layers.head import HybridHead
from reidbridge.modeling.losses.base import Labelling, LossHead, Outputs, add_terms
from reidbridge.modeling.layers.norm import split_norms
from reidbridge.modeling.weights.files import State
from reidbridge.registry import META_ARCH_REGISTRY, REID_HEADS_REGISTRY, entries, lookup

Batch = Mapping[str, Any]

# So that a stock fast-reid config builds the same network here.
_STAND_INS = {"Baseline": "PairedBaseline", "EmbeddingHead": "HybridHead"}


def full_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, enabled=False)


@META_ARCH_REGISTRY.register()
class PairedBaseline(nn.Module):
    """fast-reid's baseline for batches of a reference half followed by a current half.

    In evaluation it maps [N, 3, H, W] RGB in 0-255, or a dict with such "images", to [N, D].
    In training it returns a dict of losses, and the batch holds this rank's rows:

    - "images", and [N] "targets", "camids" and "indices";
    - "reference": whether the first half of the rows is a reference half;
    - "first_class" and "classes": the current site's rows of the classifier.
    """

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
        compiled: bool = False,
        after_mixing: Sequence[nn.Module] = (),
    ) -> None:
        super().__init__()
        self.backbone, self.heads, self.losses = backbone, heads, nn.ModuleDict(losses)
        self.feature_width = feature_width
        self.repeats = Counter(listed)  # a head that is listed twice counts twice
        for name, values in (("pixel_mean", pixel_mean), ("pixel_std", pixel_std)):
            self.register_buffer(name, torch.tensor(values).float().view(1, 3, 1, 1), False)
        mixed = {norm: 3 for module in after_mixing for norm in module.modules() if per_domain}
        split_norms(self, mixed, 2 if per_domain else 1, group_size)
        # Compiling a function, and not the module, leaves the state dict's names alone.
        self.run: Callable[[Sequence[nn.Module], Tensor], Tensor] = (
            torch.compile(chain, dynamic=False) if compiled else chain
        )

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        losses = {
            name: _subclass(REID_HEADS_REGISTRY, name, "MODEL.LOSSES.NAME", LossHead)(cfg)
            for name in cfg.MODEL.LOSSES.NAME
        }
        head = _subclass(REID_HEADS_REGISTRY, cfg.MODEL.HEADS.NAME, "MODEL.HEADS.NAME", HybridHead)
        backbone = build_backbone(cfg)
        channels = probe(backbone, [backbone], cfg.INPUT.SIZE_TRAIN).shape[1]
        _check_width(cfg, channels)
        heads = head(with_overrides(cfg, ["MODEL.BACKBONE.FEAT_DIM", channels]))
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
            "compiled": cfg.MODEL.COMPILE,
        }

    @property
    def device(self) -> torch.device:
        return self.pixel_mean.device

    @property
    def members(self) -> list["PairedBaseline"]:
        """The networks being trained, the working model first."""
        return [self]

    def forward(self, batch: Batch | Tensor) -> Any:
        if self.training:
            assert not isinstance(batch, Tensor), "Training takes a dict with labels."
            return self.losses_of(self.outputs(batch))
        maps = self.backbone(
            self.normalise(batch if isinstance(batch, Tensor) else batch["images"])
        )
        with full_precision(self.device):
            return self.heads.embed(maps.float())[1]

    def normalise(self, images: Tensor) -> Tensor:
        return (images - self.pixel_mean) / self.pixel_std

    def encode(self, images: Tensor, reference: bool) -> tuple[Tensor, Tensor | None]:
        """This rank's feature maps, and the global mixing factors if mixtures follow them."""
        return self.run([self.backbone], images), None

    def outputs(self, batch: Batch) -> Outputs:
        maps, factors = self.encode(self.normalise(batch["images"]), batch["reference"])
        halves = 2 if batch["reference"] else 1
        with full_precision(self.device):
            features, embeddings = self.heads.embed(maps.float())
            rows = gather_rows(torch.cat([features, embeddings], 1), halves + (factors is not None))
            features, embeddings = rows.split([features.shape[1], embeddings.shape[1]], 1)
            numbers = torch.stack([batch[key] for key in ("targets", "camids", "indices")], 1)
            labels, cameras, indices = gather_rows(numbers, halves).T.contiguous()
            logits = self.heads.classify(embeddings, labels, batch["classes"])
        reference_rows = len(labels) // 2 if batch["reference"] else 0
        return Outputs(
            features, embeddings, logits, labels, cameras, indices, reference_rows, factors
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
        """Keep the classifier's rows before `first_class`, and make room for a new site's."""
        self.heads.resize(first_class, capacity)
        for head in self._loss_heads():
            head.start_site(images, batch_size, self.feature_width)

    def relabel(self, labelling: Labelling) -> None:
        self.heads.write_centroids(labelling.embeddings, labelling.labels, labelling.first_class)
        for head in self._loss_heads():
            head.relabel(labelling)

    def load_weights(self, state: State, source: object) -> None:
        """Start from any re-ID checkpoint. Of KRC's pair, the working model is taken."""
        load_weights(self, member_state(state, "working") or state, source)

    def _loss_heads(self) -> list[LossHead]:
        return [head for head in self.losses.values() if isinstance(head, LossHead)]


def member_state(state: State, member: str) -> State:
    prefix = f"{member}."
    return {
        name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)
    }


def build_model(cfg: CfgNode) -> PairedBaseline:
    """The model of a config, on the CPU."""
    key = "MODEL.META_ARCHITECTURE"
    model = _subclass(META_ARCH_REGISTRY, cfg.MODEL.META_ARCHITECTURE, key, PairedBaseline)(cfg)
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


def _subclass(registry: Registry, name: str, key: str, base: type) -> Any:
    found = lookup(registry, _STAND_INS.get(name, name), key)
    usable = {
        other: part
        for other, part in entries(registry).items()
        if isinstance(part, type) and issubclass(part, base)
    }
    if found not in usable.values():
        raise UserError(
            f"{key}: {name} is not supported, as it is no subclass of reidbridge.{base.__name__}.\n"
            f"Use one of {', '.join(sorted(usable))}, or a subclass of your own."
        )
    return found

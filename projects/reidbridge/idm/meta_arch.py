"""The baseline with the intermediate domain module inside its backbone."""

from collections.abc import Sequence
from typing import Any

import torch
from fastreid.config import CfgNode, configurable
from torch import Tensor, nn

from reidbridge.distributed import own_rows
from reidbridge.errors import UserError
from reidbridge.idm.mixer import BalancedMixer, BetaMixer, LearnedMixer, mix
from reidbridge.modeling.backbones.stages import Stages, checked_stages, probe
from reidbridge.modeling.baseline import PairedBaseline, full_precision
from reidbridge.modeling.losses.base import STATISTIC, Outputs, add_terms
from reidbridge.registry import META_ARCH_REGISTRY


@META_ARCH_REGISTRY.register()
class IDM(PairedBaseline):
    """Mixes row i of the reference half with row i of the current half (Figure 2).

    Without a reference half, and in evaluation, this is the plain baseline.

    Args:
        mixer: the two halves' maps to the [M, 2] factors of Eq. 1.
        before, after: the backbone's steps on either side of the mixer.
        backbone, heads, baseline: as for `PairedBaseline`.
    """

    # The authors' code has a mixer after each stage.
    training_only = ("mixer.", *(f"idm{number}." for number in range(6)))

    @configurable
    def __init__(
        self,
        *,
        backbone: nn.Module,
        heads: nn.Module,
        mixer: nn.Module,
        before: Sequence[nn.Module],
        after: Sequence[nn.Module],
        **baseline: Any,
    ) -> None:
        # By name, since the baseline replaces the norms among them.
        names = {module: name for name, module in backbone.named_modules()}
        super().__init__(backbone=backbone, heads=heads, after_mixing=[*after, heads], **baseline)
        self.mixer = mixer
        self.before, self.after = (
            [backbone.get_submodule(names[step]) if step in names else step for step in steps]
            for steps in (before, after)
        )

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        parts = super().from_config(cfg)
        backbone, options, size = parts["backbone"], cfg.MODEL.IDM, cfg.INPUT.SIZE_TRAIN
        stages = _stages(backbone, size, options.STAGE)
        before = [module for stage in stages[: options.STAGE + 1] for module in stage]
        after = [module for stage in stages[options.STAGE + 1 :] for module in stage]
        mixer: nn.Module = BetaMixer(options.BETA_ALPHA)
        if options.MIXER != "beta":
            kind = BalancedMixer if options.MIXER == "balanced" else LearnedMixer
            maps = probe(backbone, before, size)
            axis = -1 if maps.ndim == 3 else getattr(backbone, "channel_axis", 1) if before else 1
            mixer = kind(maps.shape[axis], options.REDUCTION, axis, options.SOURCE_BIAS)
        return {**parts, "mixer": mixer, "before": before, "after": after}

    def encode(self, images: Tensor, reference: bool) -> tuple[Tensor, Tensor | None]:
        if not reference:
            return super().encode(images, reference)
        maps = self.run(self.before, images)
        source, target = maps.chunk(2)
        with full_precision(self.device):
            factors = self.mixer(source, target)
        mixed = mix(source, target, factors[own_rows(len(factors))])
        return self.run(self.after, torch.cat([maps, mixed])), factors

    def losses_of(self, outputs: Outputs) -> dict[str, Tensor]:
        losses = super().losses_of(outputs)
        if outputs.factors is not None:
            deviation, mean = torch.std_mean(outputs.factors.detach()[:, 0], correction=0)
            add_terms(losses, {f"{STATISTIC}mixer_mean": mean, f"{STATISTIC}mixer_std": deviation})
        return losses


def _stages(backbone: nn.Module, size: Sequence[int], last_before: int) -> Stages:
    if last_before < 0:
        return [[backbone]]
    try:
        stages = checked_stages(backbone, size)
    except UserError as error:
        raise UserError(
            f"{error}\nOr mix the images themselves with MODEL.IDM.STAGE -1."
        ) from error
    if last_before >= len(stages):
        raise UserError(f"MODEL.IDM.STAGE must be from -1 to {len(stages) - 1} for this backbone.")
    return stages

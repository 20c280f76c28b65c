"""The optimiser, on as few parameter groups as its keys allow, and a closed-form schedule."""

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from reidbridge.config import CfgNode
from reidbridge.errors import UserError
from reidbridge.modeling.backbones.stages import stages_of
from reidbridge.modeling.baseline import PairedBaseline
from reidbridge.modeling.layers.norm import DomainNorm

_NORMS = (DomainNorm, nn.GroupNorm, nn.InstanceNorm2d, nn.LayerNorm)
_FROZEN_BELOW = 0.15  # of the rate; so slow a stage does not repay its backward pass


def build_optimizer(
    options: CfgNode, learners: Mapping[PairedBaseline, float]
) -> torch.optim.Optimizer:
    """One fused optimiser for several models, each at a factor of the rate. `options` is SOLVER."""
    groups = defaultdict(list)
    for model, model_factor in learners.items():
        depths = _depths(model.backbone) if options.LAYER_DECAY < 1 else {}
        for path, module in model.named_modules():
            for name, parameter in module.named_parameters(recurse=False):
                factor = model_factor * (options.HEADS_LR_FACTOR if path.startswith("heads") else 1)
                share = options.LAYER_DECAY ** depths.get(parameter, 0)
                if share < _FROZEN_BELOW:
                    parameter.requires_grad_(False)
                decay = (
                    options.WEIGHT_DECAY_NORM
                    if isinstance(module, _NORMS)
                    else options.WEIGHT_DECAY
                )
                if name == "bias":
                    factor, decay = factor * options.BIAS_LR_FACTOR, options.WEIGHT_DECAY_BIAS
                if parameter.requires_grad:
                    groups[factor * share, decay].append(parameter)
    settings: dict[str, Any] = {"lr": options.BASE_LR, "fused": True}
    if options.OPT == "SGD":
        settings |= {"momentum": options.MOMENTUM, "nesterov": options.NESTEROV}
    merged = [
        {"params": parameters, "rate_factor": factor, "weight_decay": decay}
        for (factor, decay), parameters in groups.items()
    ]
    optimizer = getattr(torch.optim, options.OPT)(merged, **settings)
    if settings.get("momentum"):
        # Fused SGD fills these in its first step, and never if that step overflows, or if a
        # parameter is frozen during it. From zero, that step gives the same numbers.
        for parameter in itertools.chain(*groups.values()):
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer


def _depths(backbone: nn.Module) -> dict[nn.Parameter, int]:
    """For each parameter, the stages that follow its own. Tokens and positions go with the stem."""
    try:
        stages = stages_of(backbone)[1:]
    except AttributeError as error:
        raise UserError(
            "SOLVER.LAYER_DECAY needs the backbone's stages. Set it to 1, or declare them with "
            "reidbridge.stages_of."
        ) from error
    depths = dict.fromkeys(backbone.parameters(), len(stages))
    for depth, stage in enumerate(reversed(stages)):
        depths |= dict.fromkeys(nn.ModuleList(stage).parameters(), depth)
    return depths


def learning_rate(options: CfgNode, epoch: int, step: int, steps_per_epoch: int) -> float:
    """The rate at a step of a site. Warm-up scales it, and does not delay the milestones."""
    warm_up = options.WARMUP_EPOCHS * steps_per_epoch or options.WARMUP_ITERS
    if options.SCHED == "MultiStepLR":
        rate = options.BASE_LR * options.GAMMA ** bisect.bisect_right(sorted(options.STEPS), epoch)
    else:
        delay = max(math.ceil(warm_up / steps_per_epoch), options.DELAY_EPOCHS)
        angle = math.pi * max(0, epoch - delay) / max(1, options.MAX_EPOCH - delay)
        rate = (
            options.ETA_MIN_LR + (options.BASE_LR - options.ETA_MIN_LR) * (1 + math.cos(angle)) / 2
        )
    done = epoch * steps_per_epoch + step
    if done >= warm_up:
        return rate
    ramp = {"linear": done, "by_epoch": done - step, "constant": 0}[options.WARMUP_METHOD] / warm_up
    return rate * (options.WARMUP_FACTOR * (1 - ramp) + ramp)

"""A whole training step, loading included, against the bare backbone on the same rows.

The bare backbone has stock batch norm, and the step's memory format, precision and compilation.
"""

from collections.abc import Callable
from statistics import median

import torch
from common import DEVICE, clock
from rounds import STEPS_PER_ROUND, WARM_UP, brief_trainer, for_each_config, round_ended

from reidbridge.config import CfgNode
from reidbridge.device import autocast, reduced_precision
from reidbridge.modeling.backbones.build import build_backbone
from reidbridge.modeling.backbones.stages import chain, stages_of

# isort: split
from fastreid.engine import HookBase


def bare_step(cfg: CfgNode) -> Callable[[], None]:
    """IDM's mixed rows join after the stem; KRC's rows go through two backbones."""
    idm = cfg.TRAINER == "SiteTrainer"
    backbones = [build_backbone(cfg) for _ in range(1 if idm else 2)]
    stages = [stages_of(backbone) for backbone in backbones]
    for backbone in backbones:
        backbone.to(DEVICE, memory_format=torch.channels_last)
    images = torch.rand(cfg.SOLVER.IMS_PER_BATCH, *cfg.INPUT.SIZE_TRAIN, 3, device=DEVICE)
    run = torch.compile(chain, dynamic=False) if cfg.MODEL.COMPILE else chain

    def step() -> None:
        for backbone, (stem, *later) in zip(backbones, stages, strict=True):
            backbone.zero_grad()
            with autocast(DEVICE, reduced_precision(DEVICE, cfg.SOLVER.AMP.ENABLED)):
                maps = run(stem, images.permute(0, 3, 1, 2))
                maps = torch.cat([maps, maps[: len(maps) // 2]]) if idm else maps
                maps = run([module for stage in later for module in stage], maps)
            maps.mean().backward()

    return step


class SideBySide(HookBase):
    """Follows each round of real steps at the last site with as many bare ones, and times both."""

    def __init__(self, bare: Callable[[], None]) -> None:
        self.bare, self.whole_times, self.bare_times, self.last = bare, [], [], clock()

    def after_step(self) -> None:
        if round_ended(self.trainer):
            ended = clock()
            self.whole_times.append((ended - self.last) / STEPS_PER_ROUND)
            for _ in range(STEPS_PER_ROUND):
                self.bare()
            self.last = clock()
            self.bare_times.append((self.last - ended) / STEPS_PER_ROUND)


def compare(config: str, rounds: int, overrides: list[str]) -> None:
    with brief_trainer(config, rounds, overrides) as trainer:
        timer = SideBySide(bare_step(trainer.cfg))
        trainer.register_hooks([timer])
        trainer.train()
    whole, bare = median(timer.whole_times[WARM_UP:]), median(timer.bare_times[WARM_UP:])
    dtype = trainer.step.dtype or torch.float32
    times = f"whole {1000 * whole:.1f} ms, bare {1000 * bare:.1f} ms"
    print(f"{config} in {dtype}: {times}, ratio {whole / bare:.2f}")


if __name__ == "__main__":
    for_each_config(compare, __doc__)

"""A whole training step, loading included, against the bare backbone on the same rows.

The bare backbone has stock batch norm, and the step's memory format and precision.
"""

import argparse
import tempfile
from collections.abc import Callable
from statistics import median

import torch
from common import DEVICE, clock, hardware

from reidbridge import TRAINER_REGISTRY, load_config
from reidbridge.config import CfgNode
from reidbridge.engine.precision import autocast, reduced_precision
from reidbridge.modeling.backbone import build_backbone, chain, stages_of

# isort: split
from fastreid.engine import HookBase

WARM_UP = 2
DATA = {
    "SiteTrainer": ["DATASETS.NAMES", "GeneratedPlaza", "DATASETS.TARGETS", "GeneratedSubway"],
    "KRCTrainer": ["DATASETS.NAMES", ["GeneratedPlaza", "GeneratedSubway"]],
}


def bare_step(cfg: CfgNode) -> Callable[[], None]:
    """IDM's mixed rows join after the stem; KRC's rows go through two backbones."""
    idm = cfg.TRAINER == "SiteTrainer"
    backbones = [build_backbone(cfg) for _ in range(1 if idm else 2)]
    stages = [stages_of(backbone, cfg.INPUT.SIZE_TRAIN) for backbone in backbones]
    for backbone in backbones:
        backbone.to(DEVICE, memory_format=torch.channels_last)
    images = torch.rand(cfg.SOLVER.IMS_PER_BATCH, *cfg.INPUT.SIZE_TRAIN, 3, device=DEVICE)

    def step() -> None:
        for backbone, (stem, *later) in zip(backbones, stages, strict=True):
            backbone.zero_grad()
            with autocast(DEVICE, reduced_precision(DEVICE, cfg.SOLVER.AMP.ENABLED)):
                maps = chain(stem, images.permute(0, 3, 1, 2))
                maps = torch.cat([maps, maps[: len(maps) // 2]]) if idm else maps
                maps = chain([module for stage in later for module in stage], maps)
            maps.mean().backward()

    return step


class SideBySide(HookBase):
    """Runs a bare step after each real one at the last site, and times both."""

    def __init__(self, bare: Callable[[], None]) -> None:
        self.bare, self.whole_times, self.bare_times, self.last = bare, [], [], clock()

    def after_step(self) -> None:
        if self.trainer.progress.site == self.trainer.sites[-1].number:
            ended = clock()
            self.whole_times.append(ended - self.last)
            self.bare()
            self.last = clock()
            self.bare_times.append(self.last - ended)


def compare(config: str, steps: int, overrides: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        keys = {
            "OUTPUT_DIR": folder,
            "MODEL.BACKBONE.PRETRAIN": False,
            "DATASETS.TESTS": [],
            "SOLVER.MAX_EPOCH": 1,
            "SOLVER.ITERS_PER_EPOCH": WARM_UP + steps,
            "KRC.PER_SITE": [[1, "SOLVER.ITERS_PER_EPOCH", 1]],
        }
        settings = [part for pair in keys.items() for part in pair]
        cfg = load_config(config, [*DATA[load_config(config).TRAINER], *settings, *overrides])
        trainer, timer = TRAINER_REGISTRY.get(cfg.TRAINER)(cfg), SideBySide(bare_step(cfg))
        trainer.register_hooks([timer])
        trainer.train()
    whole, bare = median(timer.whole_times[WARM_UP:]), median(timer.bare_times[WARM_UP:])
    dtype = trainer.step.dtype or torch.float32
    print(f"{config} in {dtype}: whole {whole:.3f} s, bare {bare:.3f} s, ratio {whole / bare:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config-file", action="append", help="default: both cpu_small.yml")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("opts", nargs="*", metavar="KEY VALUE")
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    print(hardware())
    for config in args.config_file or ["configs/IDM/cpu_small.yml", "configs/KRC/cpu_small.yml"]:
        compare(config, args.steps, args.opts)


if __name__ == "__main__":
    main()

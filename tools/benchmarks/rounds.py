"""Real trainers on generated sites, cut down to a few rounds of steps that a hook can time."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from common import DEVICE, hardware

from reidbridge import TRAINER_REGISTRY, SiteTrainer, load_config

WARM_UP = 2  # rounds
# A GPU works while the host prepares the next step, which waiting after each one would prevent.
STEPS_PER_ROUND = 20 if DEVICE.type == "cuda" else 1
DATA = {
    "SiteTrainer": ["DATASETS.NAMES", "GeneratedPlaza", "DATASETS.TARGETS", "GeneratedSubway"],
    "KRCTrainer": [
        *("DATASETS.NAMES", ["GeneratedPlaza", "GeneratedSubway"]),
        *("KRC.PER_SITE", [[1, "SOLVER.ITERS_PER_EPOCH", 1]]),
    ],
}


@contextmanager
def brief_trainer(config: str, rounds: int, overrides: list[str]) -> Iterator[SiteTrainer]:
    with tempfile.TemporaryDirectory() as folder:
        keys = {
            "OUTPUT_DIR": folder,
            "MODEL.BACKBONE.PRETRAIN": False,
            "DATASETS.TESTS": [],
            "SOLVER.MAX_EPOCH": 1,
            "SOLVER.ITERS_PER_EPOCH": (WARM_UP + rounds) * STEPS_PER_ROUND,
        }
        settings = [part for pair in keys.items() for part in pair]
        cfg = load_config(config, [*DATA[load_config(config).TRAINER], *settings, *overrides])
        yield TRAINER_REGISTRY.get(cfg.TRAINER)(cfg)


def round_ended(trainer: SiteTrainer) -> bool:
    """Rounds are counted at the last site only, where KRC has both its models."""
    progress = trainer.progress
    return progress.site == trainer.sites[-1].number and progress.step % STEPS_PER_ROUND == 0


def for_each_config(compare: Callable[[str, int, list[str]], None], description: str) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--config-file", action="append", help="default: both cpu_small.yml")
    parser.add_argument("--steps", type=int, default=20, help="timed rounds of steps")
    parser.add_argument("opts", nargs="*", metavar="KEY VALUE")
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    print(hardware())
    for config in args.config_file or ["configs/IDM/cpu_small.yml", "configs/KRC/cpu_small.yml"]:
        compare(config, args.steps, args.opts)

"""CUHK03 to Market-1501 with IDM and IDM+ at the paper's size, in slices of a few minutes.

Give the same command until it exits with 0. OUT/figures.json holds what is known so far.
"""

import argparse
import json
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from common import DEVICE, clock, hardware

from reidbridge import SiteTrainer, load_config
from reidbridge.engine.pace import peak_memory
from reidbridge.errors import Interrupted
from reidbridge.files import write_bytes
from reidbridge.logs import log_to_terminal

# isort: split
from fastreid.engine import HookBase

RECIPES = {"IDM": "configs/IDM/duke2market.yml", "IDM+": "configs/IDM/duke2market_plus.yml"}
UNFINISHED = 75  # EX_TEMPFAIL


class Deadline(HookBase):
    def __init__(self, moment: float) -> None:
        self.moment = moment

    def after_step(self) -> None:
        if time.perf_counter() > self.moment:
            self.trainer.stop_requests(signal.SIGTERM, None)


def train_until(
    moment: float, config: str, keys: list[Any], figures: dict[str, Any]
) -> dict[str, Any]:
    """A recipe's figures after one more slice. Its minutes include each slice's start."""
    started, trainer = clock(), SiteTrainer(load_config(config, keys))
    trainer.register_hooks([Deadline(moment)])
    scores = {}
    with suppress(Interrupted):
        (found,) = trainer.train(resume=True)["datasets"].values()
        scores = {key: found[key] for key in ("mAP", "Rank-1")}
    minutes = figures.get("minutes", 0) + (clock() - started) / 60
    return {
        "steps": trainer.progress.iteration,
        "minutes": minutes,
        **peak_memory(DEVICE),
        **scores,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT", help="a folder for both runs")
    parser.add_argument("--minutes", type=float, default=8, help="after which this slice saves")
    parser.add_argument("opts", nargs="*", metavar="KEY VALUE")
    args = parser.parse_intermixed_args()
    moment, path = clock() + 60 * args.minutes, args.out / "figures.json"
    figures = json.loads(path.read_text()) if path.exists() else {"hardware": hardware()}
    torch.backends.cudnn.benchmark = True
    log_to_terminal()
    for name, config in RECIPES.items():
        if "mAP" not in figures.setdefault(name, {}):
            keys = ["DATASETS.NAMES", "CUHK03", "OUTPUT_DIR", args.out / name, *args.opts]
            figures[name] = train_until(moment, config, keys, figures[name])
            write_bytes(path, json.dumps(figures, indent=2).encode())
        if "mAP" not in figures[name]:
            sys.exit(UNFINISHED)
    print(path.read_text())


if __name__ == "__main__":
    main()

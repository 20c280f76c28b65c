"""Train two epochs of duke2market.yml on drawn data of that size, and project the whole run."""

import argparse
import tempfile
from pathlib import Path

import torch
from common import clock, hardware

from reidbridge import SiteTrainer, load_config
from reidbridge.data.readers.generated import SCENES, write_site

# isort: split
from fastreid.engine import HookBase

CONFIG = "configs/IDM/duke2market.yml"


class EpochEnds(HookBase):
    def __init__(self) -> None:
        self.times: list[float] = []

    def after_epoch(self) -> None:
        self.times.append(clock())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=720, help="in each training set")
    parser.add_argument("opts", nargs="*", metavar="KEY VALUE")
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        source, target, run = (Path(folder, name) for name in ("source", "target", "run"))
        write_site(source, SCENES["Plaza"], args.people, 0, cameras=8)
        write_site(target, SCENES["Subway"], args.people, 3 * args.people // 2, cameras=6)
        data = ["DATASETS.NAMES", source, "DATASETS.TARGETS", target, "DATASETS.TESTS", target]
        short = ["OUTPUT_DIR", run, "MODEL.BACKBONE.PRETRAIN", False, "SOLVER.MAX_EPOCH", 2]
        trainer, ends = SiteTrainer(load_config(CONFIG, [*data, *short, *args.opts])), EpochEnds()
        trainer.register_hooks([ends])
        started = clock()
        trainer.train()
        first, second, scoring = (
            ends.times[0] - started,
            ends.times[1] - ends.times[0],
            clock() - ends.times[1],
        )
    paper = load_config(CONFIG)
    epochs, scorings = paper.SOLVER.MAX_EPOCH, paper.SOLVER.MAX_EPOCH // paper.TEST.EVAL_PERIOD
    print(f"Up to epoch 2 {first:.0f} s; an epoch with clustering and saving {second:.1f} s;")
    print(
        f"scoring {scoring:.1f} s. Projected for {epochs} epochs and {scorings} scorings: ", end=""
    )
    print(f"{(first + (epochs - 1) * second + scorings * scoring) / 60:.1f} minutes.")


if __name__ == "__main__":
    main()

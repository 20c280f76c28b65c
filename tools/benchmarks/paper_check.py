"""The papers' methods and the site recipe on the public sets at hand, in slices of a few minutes.

Give the same command until it exits with 0. OUT/table.md holds what is known so far.
"""

import argparse
import json
import signal
import statistics
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from common import DEVICE, clock, hardware
from tabulate import tabulate

from reidbridge import TRAINER_REGISTRY, UserError, load_config
from reidbridge.data.readers.catalog import Entry
from reidbridge.engine.pace import peak_memory
from reidbridge.errors import Interrupted
from reidbridge.files import write_bytes
from reidbridge.logs import log_to_terminal

# isort: split
from fastreid.engine import HookBase

UNFINISHED = 75  # EX_TEMPFAIL
TARGET, SOURCES = "Market1501", ("DukeMTMC", "MSMT17", "CUHK03")
STREAM = ("VIPeR", "Market1501", "CUHKSYSU", "MSMT17")
IDM = "configs/IDM/duke2market.yml"
SHORT_IDM = ["SOLVER.MAX_EPOCH", 5, "SOLVER.ITERS_PER_EPOCH", 200, "SOLVER.STEPS", [4]]
SHORT_KRC = ["SOLVER.MAX_EPOCH", 6, "SOLVER.STEPS", [4], "SOLVER.WARMUP_EPOCHS", 1]
SHORT_KRC += ["KRC.PER_SITE", [[1, "SOLVER.ITERS_PER_EPOCH", 30]]]


class Recipe(NamedTuple):
    config: str
    keys: list[Any]
    short: list[Any]
    paper: str = ""  # the paper's mAP / Rank-1, at full size


def is_present(name: str) -> bool:
    with suppress(UserError):
        return bool(Entry(name).read("train"))
    return False


def recipes() -> dict[str, Recipe]:
    present = [name for name in dict.fromkeys((*SOURCES, *STREAM)) if is_present(name)]
    found = {}
    if TARGET in present and (source := next((s for s in SOURCES if s in present), None)):
        data, baseline = ["DATASETS.NAMES", source], "configs/IDM/ablations/strong_baseline.yml"
        found = {
            "Strong baseline": Recipe(baseline, data, SHORT_IDM, "79.1 / 91.2, from Duke"),
            "IDM": Recipe(IDM, data, SHORT_IDM, "82.8 / 93.2, from Duke"),
            "IDM, started near the source": Recipe(
                IDM, [*data, "MODEL.IDM.SOURCE_BIAS", 1], SHORT_IDM
            ),
            "IDM, balanced mixer": Recipe(IDM, [*data, "MODEL.IDM.MIXER", "balanced"], SHORT_IDM),
        }
    sites = [name for name in STREAM if name in present]
    sites += ["CUHK03"] * (len(sites) < len(STREAM) and "CUHK03" in present)
    if len(sites) > 1:
        data, config = ["DATASETS.NAMES", sites], "configs/KRC/viper_market_sysu_msmt.yml"
        found["KRC"] = Recipe(
            config, [*data, "DATASETS.TESTS", []], SHORT_KRC, "68.2 / 77.0, on its four"
        )
    if TARGET in present:
        data = ["DATASETS.TARGETS", TARGET, "DATASETS.TESTS", TARGET]
        found["The site recipe"] = Recipe(
            "configs/USL/own_data.yml", data, ["SOLVER.MAX_EPOCH", 15]
        )
    return found


class Slice(HookBase):
    """Times each step, and stops the run after a moment."""

    def __init__(self, moment: float) -> None:
        self.moment, self.times = moment, list[float]()

    def before_step(self) -> None:
        self.started = clock()

    def after_step(self) -> None:
        self.times.append(clock() - self.started)
        if time.perf_counter() > self.moment:
            self.trainer.stop_requests(signal.SIGTERM, None)


def train_until(moment: float, config: str, keys: list[Any], known: dict[str, Any]) -> None:
    """Update a recipe's figures by one more slice. Its minutes include each slice's start."""
    started, cfg, timer = clock(), load_config(config, keys), Slice(moment)
    if DEVICE.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    trainer = TRAINER_REGISTRY.get(cfg.TRAINER)(cfg)
    trainer.register_hooks([timer])
    with suppress(Interrupted):
        scores = trainer.train(resume=True)["datasets"].values()
        known |= {key: statistics.fmean(each[key] for each in scores) for key in ("mAP", "Rank-1")}
    if timer.times:
        known["ms a step"] = 1000 * statistics.median(timer.times)
    known["Data"] = " → ".join([*cfg.DATASETS.NAMES, *cfg.DATASETS.TARGETS])
    known["Steps"] = trainer.progress.iteration
    known["Minutes"] = known.get("Minutes", 0) + (clock() - started) / 60
    known["GB"] = max(known.get("GB", 0), [*peak_memory(DEVICE).values()][-1])


def table(figures: dict[str, dict[str, Any]]) -> str:
    columns = ["Data", "Steps", "mAP", "Rank-1", "The paper's", "ms a step", "Minutes", "GB"]
    rows = [[name, *map(known.get, columns)] for name, known in figures.items()]
    return f"{hardware()}\n\n{tabulate(rows, ['', *columns], 'github', floatfmt='.1f')}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT", help="a folder for the runs")
    parser.add_argument("--size", choices=("short", "paper"), default="short")
    parser.add_argument("--minutes", type=float, default=8, help="after which this slice saves")
    parser.add_argument("opts", nargs="*", metavar="KEY VALUE", help="for every recipe")
    args = parser.parse_intermixed_args()
    moment, path = clock() + 60 * args.minutes, args.out / "figures.json"
    figures = json.loads(path.read_text()) if path.exists() else {}
    torch.backends.cudnn.benchmark = True
    log_to_terminal()
    if not (found := recipes()):
        sys.exit(f"FASTREID_DATASETS has no {TARGET}, nor two of {', '.join(STREAM)}.")
    for name, (config, keys, short, paper) in found.items():
        if "mAP" not in (known := figures.setdefault(name, {"The paper's": paper})):
            folder = args.out / name.replace(",", "").replace(" ", "_")
            keys = [*keys, *short * (args.size == "short"), "OUTPUT_DIR", folder, *args.opts]
            train_until(moment, config, keys, known)
            write_bytes(path, json.dumps(figures, indent=2).encode())
            write_bytes(args.out / "table.md", table(figures).encode())
        if "mAP" not in known:
            print(f"{name} is at step {known['Steps']}. Give the same command to go on.")
            sys.exit(UNFINISHED)
    print(table(figures))


if __name__ == "__main__":
    main()

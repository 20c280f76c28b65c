"""Follow the authors' code and ours through the same steps, and compare all that they compute."""

import argparse
import statistics
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from ours import CONFIGS, GROUPS, Trace, draw_sites, sampled, trace_of
from tabulate import tabulate
from theirs import follow_idm, follow_krc

TOLERANCE = 1e-6


def differences(theirs: Trace, ours: Trace) -> dict[str, float]:
    """The largest of each kind of value, relative to it where it is above 1."""
    assert theirs.values.keys() == ours.values.keys(), theirs.values.keys() ^ ours.values.keys()
    found: dict[str, float] = defaultdict(float)
    for name, value in theirs.values.items():
        kind = "losses" if name.startswith("loss_") else name.rstrip(" 0123456789")
        gap = (ours.values[name] - value).abs() / value.abs().clamp_min(1)
        found[kind] = max(found[kind], gap.nan_to_num(np.inf).max().item())
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--idm", type=Path, required=True, help="a clone of SikaStar/IDM at 403fc5a")
    add("--krc", type=Path, required=True, help="a clone of cly234/LReID-KRKC at b5c38d6")
    add("--methods", nargs="+", choices=CONFIGS, default=[*CONFIGS])
    add("--steps", type=int, default=20, help="a multiple of 4")
    add("--processes", type=int, nargs="*", default=[GROUPS], help="besides one")
    add("--store", type=Path, metavar="F.npz", help="keep the authors' values, for the tests")
    args, rows, stored, worst = parser.parse_args(), [], {}, 0.0
    for root, file in ((args.idm, "examples/train_idm.py"), (args.krc, "continual_train.py")):
        if not (root / file).is_file():
            parser.error(f"there is no {root / file}")
    torch.set_num_threads(1)  # the batches are tiny
    for method in args.methods:
        with TemporaryDirectory() as scratch:
            sites, counts = draw_sites(Path(scratch)), [1, *args.processes]
            runs = {
                n: trace_of(method, sites, args.steps, Path(scratch, str(n)), n) for n in counts
            }
            if method == "KRC":
                theirs = follow_krc(args.krc.absolute(), runs[1])
            else:
                theirs = follow_idm(args.idm.absolute(), runs[1], mixes=method == "IDM")
        for processes, ours in runs.items():
            found = differences(theirs, ours)
            worst = max(worst, *found.values())
            rows.append({"Method": method, "Processes": processes})
            rows[-1] |= {kind: f"{gap:.0e}" for kind, gap in found.items()}
            for side, run in (("Theirs", theirs), ("Ours", ours)) * (processes == 1):
                rows[-1][f"{side}, CPU-s a step"] = f"{statistics.fmean(run.seconds):.2f}"
        stored |= {f"{method} {name}": value for name, value in sampled(theirs).items()}
    print(tabulate(rows, "keys", "github", disable_numparse=True))
    if args.store:
        np.savez_compressed(args.store, **stored)
    sys.exit(None if worst <= TOLERANCE else f"They differ by up to {worst:.0e}.")


if __name__ == "__main__":
    main()

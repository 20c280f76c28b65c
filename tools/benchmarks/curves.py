"""Plot mAP against CPU time, from the periodic checkpoints of finished runs.

Train with SOLVER.CHECKPOINTS_KEPT 0. A run's minutes are shared out by its steps.
"""

import argparse
import json
import tempfile
from pathlib import Path

from matplotlib.figure import Figure

from reidbridge import cli


def mean_ap(checkpoint: Path, test: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        keys = ["MODEL.WEIGHTS", str(checkpoint), "DATASETS.TESTS", test, "OUTPUT_DIR", folder]
        if code := cli.main(["train", "--eval-only", *keys]):
            raise SystemExit(code)
        return json.loads(Path(folder, "results.json").read_text())["datasets"][test]["mAP"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--run", nargs=3, action="append", required=True, metavar=("NAME", "FOLDER", "MINUTES"))
    add("--test", required=True, metavar="ENTRY")
    add("-o", "--output", type=Path, required=True, metavar="FILE.png")
    args = parser.parse_args()

    figure = Figure((6, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, folder, minutes in args.run:
        files = {int(file.stem[6:]): file for file in sorted(Path(folder).glob("model_0*.pth"))}
        times = [float(minutes) * steps / max(files) for steps in files]
        scores = [mean_ap(file, args.test) for file in files.values()]
        print(
            name, *(f"{t:.0f} min: {s:.1f}" for t, s in zip(times, scores, strict=True)), sep="; "
        )
        axes.plot(times, scores, marker="o", label=name)
    axes.set(xlabel="Minutes on one core", ylabel=f"mAP on {args.test}", xlim=0, ylim=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e6e6e6")
    axes.legend(frameon=False)
    figure.savefig(args.output, dpi=110)


if __name__ == "__main__":
    main()

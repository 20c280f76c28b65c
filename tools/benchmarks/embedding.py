"""Embedder against bare onnxruntime, on a few crops at a time as a tracker gives them."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from common import clock, hardware
from PIL import Image

from reidbridge import Embedder
from reidbridge.deploy.exporters.formats import EXPORTERS
from reidbridge.deploy.runtimes.exported import open_session


def start_up(model: Path) -> float:
    started = clock()
    code = "import sys, reidbridge; reidbridge.Embedder(sys.argv[1], device='cpu')"
    subprocess.run([sys.executable, "-c", code, model], check=True)
    return clock() - started


def compare(checkpoint: Path, export: Path, others: dict[str, Path | None], rounds: int) -> None:
    session = open_session(export.read_bytes(), export, "cpu")
    height, width = session.get_inputs()[0].shape[2:]

    def bare(crops: np.ndarray) -> None:
        resized = [Image.fromarray(crop).resize((width, height), Image.BICUBIC) for crop in crops]
        session.run(None, {"images": np.float32(resized).transpose(0, 3, 1, 2)})

    ways = {
        "onnxruntime": bare,
        "export": Embedder(export, device="cpu"),
        "checkpoint": Embedder(checkpoint, device="cpu"),
    }
    ways |= {name: Embedder(path, device="cpu") for name, path in others.items() if path}
    for count in (1, 4, 16):
        crops = np.random.default_rng(0).integers(256, size=(count, 150, 60, 3), dtype=np.uint8)
        speeds = {}
        for name, embed in ways.items():  # not in turns: each library's idle threads spin
            seconds = []
            for _ in range(rounds):
                started = clock()
                embed(crops)
                seconds.append(clock() - started)
            speeds[name] = count / median(seconds)
        shown = (f"{n} {v:.0f} ({v / speeds['onnxruntime']:.2f})" for n, v in speeds.items())
        print(f"Crops a second, {count} at a time:", ", ".join(shown))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a checkpoint, or a finished run's folder")
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--int8", type=Path, metavar="CROPS", help="also time an 8-bit export")
    parser.add_argument("--peer", type=Path, metavar="MODEL", help="also time another model")
    args = parser.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        export = Path(folder, "model.onnx")
        EXPORTERS["onnx"](args.model, export)
        if rounded := args.int8 and Path(folder, "rounded.onnx"):
            print(EXPORTERS["onnx"](args.model, rounded, [args.int8])[0])
        compare(args.model, export, {"8 bits": rounded, "peer": args.peer}, args.rounds)
        print(f"Start: export {start_up(export):.1f} s, checkpoint {start_up(args.model):.1f} s")


if __name__ == "__main__":
    main()

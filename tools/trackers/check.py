"""Export a model for each tracker, run it inside the real one, and compare with Embedder."""

import argparse
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import numpy as np

from reidbridge import Embedder
from reidbridge.cli import main as reidbridge
from reidbridge.data.images import find_images, load_image
from reidbridge.deploy.feeds import FEEDS

REQUIREMENTS = {
    "ultralytics": ["ultralytics", "lap", "onnx", "onnxruntime"],
    "boxmot": ["boxmot", "onnxruntime==1.24.3"],  # the version that BoxMOT 25 would install itself
}
LEAST_COSINE, CROPS, MARGIN = 0.99, 64, 10


def write_scene(folder: Path, path: Path) -> None:
    """Crops side by side, each with its edges drawn out for a tracker that widens the box."""
    files = find_images(folder)
    crops = [np.asarray(load_image(file)) for file in files[:: max(1, len(files) // CROPS)][:CROPS]]
    tallest = max(len(crop) for crop in crops)
    padded, corners, left = [], [], MARGIN
    for crop in crops:
        height, width, _ = crop.shape
        edges = (MARGIN, MARGIN + tallest - height), (MARGIN, MARGIN), (0, 0)
        padded.append(np.pad(crop, edges, "edge"))
        corners.append([left, MARGIN, left + width, MARGIN + height])
        left += width + 2 * MARGIN
    np.savez(path, bgr=np.hstack(padded)[..., ::-1], corners=np.float32(corners))


def python_of(tracker: str, environments: Path) -> Path:
    python = environments / tracker / "bin" / "python"
    if not python.exists():
        venv.create(environments / tracker, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *REQUIREMENTS[tracker]], check=True)
    return python


def cosines_inside(tracker: str, python: Path, checkpoint: Path, scene: Path) -> np.ndarray:
    model, output = scene.with_name(f"{tracker}.onnx"), scene.with_name(f"{tracker}.npz")
    if reidbridge(["export", str(checkpoint), "--for", tracker, "-o", str(model)]):
        sys.exit(1)
    offline = {"YOLO_OFFLINE": "1", "YOLO_CONFIG_DIR": str(scene.parent)}
    command = [python, Path(__file__).with_name("inside.py"), tracker, model, scene, output]
    subprocess.run(command, check=True, env=os.environ | offline)
    with np.load(output) as found:
        crops = [found[f"arr_{number}"] for number in range(len(found["rows"]))]
        gain, pad = FEEDS[tracker].box
        corners = np.load(scene)["corners"]
        sides = gain * (corners[:, 2:] - corners[:, :2]) + pad
        if np.abs(sides - [crop.shape[1::-1] for crop in crops]).max() > 1:
            sys.exit(f"{tracker} cuts another box than the export records.")
        return (found["rows"] * Embedder(checkpoint, device="cpu")(crops)).sum(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("crops", type=Path, help="a folder of person crops")
    parser.add_argument("--environments", type=Path, help="keep the trackers' installations here")
    args = parser.parse_args()
    means = []
    with tempfile.TemporaryDirectory() as folder:
        write_scene(args.crops, scene := Path(folder, "scene.npz"))
        for tracker in REQUIREMENTS:
            python = python_of(tracker, args.environments or Path(folder))
            cosines = cosines_inside(tracker, python, args.checkpoint, scene)
            means.append(cosines.mean())
            print(f"{tracker}: mean cosine {cosines.mean():.4f}, lowest {cosines.min():.4f}")
    sys.exit(None if min(means) >= LEAST_COSINE else f"A mean cosine is under {LEAST_COSINE}.")


if __name__ == "__main__":
    main()

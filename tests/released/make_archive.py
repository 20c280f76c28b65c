"""Writes 0.1.0.zip. It needs reidbridge 0.1.0, and is not run again for later versions:

    git worktree add ../0.1.0 bd86798 && pip install ../0.1.0 && python make_archive.py

data/        four drawn sites; one query of subway is also among its training images
stopped/     IDM from plaza to subway, stopped by SIGTERM within its last epoch
finished/    a stream over plaza and subway: a pair, a gate and exemplars
gallery.npz, stock.pth, stock.yaml, model.onnx    what embed and export made of that stream
expected/    the embeddings of harbour's queries, the model's id and the results, as 0.1.0 gave
             them for `finished`, for `stopped` once resumed, and for `finished` continued at bazaar
"""

import contextlib
import shutil
import signal
import socket
from pathlib import Path
from unittest import mock

import torch
from PIL import Image

from reidbridge.cli import main
from reidbridge.data.readers.generated import SCENES, write_site
from reidbridge.engine.step import TrainingStep

HERE = Path(__file__).absolute().parent
FOLDER = Path("/tmp/reidbridge-0.1.0")  # which gallery.npz and stock.yaml name
SMALL = {
    "MODEL.DEVICE": "cpu",
    "MODEL.BACKBONE.NAME": "archived_resnet",
    "MODEL.BN.GROUP_SIZE": 4,
    "INPUT.SIZE_TRAIN": [24, 12],
    "INPUT.SIZE_TEST": [24, 12],
    "SOLVER.IMS_PER_BATCH": 32,
    "SOLVER.BASE_LR": 0.003,
    "SOLVER.MAX_EPOCH": 4,
    "SOLVER.ITERS_PER_EPOCH": 8,
    "SOLVER.CHECKPOINTS_KEPT": 1,
    "CLUSTER.EPS": 0.35,
    "CLUSTER.K1": 6,
    "CLUSTER.K2": 3,
    "CLUSTER.MIN_SAMPLES": 2,
    "TEST.SAMPLES": 2,
    "DATASETS.NAMES": "data/plaza",
    "DATASETS.TARGETS": "data/subway",
}


def command(*words, code=0):
    words = [*words, "--import", HERE / "archived_backbone.py"]
    assert main([*map(str, words)]) == code


def train(config, out, settings, *flags, code=0):
    pairs = [word for pair in (settings | {"OUTPUT_DIR": out}).items() for word in pair]
    command("train", "--config-file", config, *flags, *pairs, code=code)


def draw_data():
    """As PNG at the network's size, so that no decoder or resampler can change a pixel."""
    for name, scene in SCENES.items():
        write_site(Path("data", name.lower()), scene, train=8, test=4, cameras=2)
    for file in sorted(Path("data").rglob("*.jpg")):
        with Image.open(file) as image:
            image.resize((12, 24)).save(file.with_suffix(".png"))
        file.unlink()
    shutil.copy("data/subway/query/0009_c1_00.png", "data/subway/bounding_box_train")


def stopping_after(steps):
    original, taken = TrainingStep.__call__, []

    def step(*args):
        taken.append(original(*args))
        if len(taken) == steps:
            signal.raise_signal(signal.SIGTERM)
        return taken[-1]

    return mock.patch.object(TrainingStep, "__call__", step)


def expect(run):
    command("embed", run, "data/harbour/query", "--device", "cpu", "-o", f"expected/{run}.npz")
    shutil.copy(f"{run}/results.json", f"expected/{run}.json")


def make_runs():
    with stopping_after(29):
        settings = SMALL | {"DATASETS.TESTS": "data/subway"}
        train("configs/IDM/quickstart.yml", "stopped", settings, code=128 + signal.SIGTERM)
    train("configs/Stream/quickstart.yml", "finished", SMALL | {"DATASETS.TESTS": "data/harbour"})
    command("embed", "finished", "data/harbour/bounding_box_test", "-o", "gallery.npz")
    command("export", "finished", "--for", "fastreid", "-o", "stock.pth")
    command("export", "finished", "-o", "model.onnx")
    for run in ("stopped", "finished"):
        assert main(["report", run]) == 0

    shutil.copytree("stopped", "resumed")
    train("resumed/config.yaml", "resumed", {}, "--resume")
    onward = {"KRC.FROM_RUN": "finished", "DATASETS.NAMES": "data/bazaar", "DATASETS.TARGETS": []}
    train("finished/config.yaml", "continued", onward | {"SOLVER.MAX_EPOCH": 1})
    Path("expected").mkdir()
    for run in ("finished", "resumed", "continued"):
        expect(run)
    for run in ("resumed", "continued"):
        shutil.rmtree(run)


if __name__ == "__main__":
    torch.set_num_threads(1)
    FOLDER.mkdir()
    # TensorBoard names its files after the machine.
    with contextlib.chdir(FOLDER), mock.patch.object(socket, "gethostname", lambda: "host"):
        draw_data()
        make_runs()
    shutil.make_archive(str(HERE / "0.1.0"), "zip", FOLDER)
    shutil.rmtree(FOLDER)

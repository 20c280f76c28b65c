"""Writes format-2.zip. It needs the release 75c7d38, and is not run again for later ones:

    git worktree add ../2 75c7d38 && pip install ../2 && python make_archive_2.py

site/        drawn crops with a crops.csv of their tracks, and data/, as in make_archive.py
stopped/     USL on that manifest, stopped by SIGTERM within its last epoch
by_folder/   the same on the site's folder, which that release read without its tracks
finished/    `stopped`, once resumed
gallery.npz, model.onnx    what embed and export made of `finished`
expected/    the embeddings of harbour's queries, and the results, of each run once finished
"""

import contextlib
import shutil
import signal
import socket
from pathlib import Path
from unittest import mock

import torch
from make_archive import HERE, SMALL, command, draw_data, expect, stopping_after, train

FOLDER = Path("/tmp/reidbridge-format-2")
KEYS = SMALL | {
    "DATASETS.NAMES": [],
    "DATASETS.TESTS": "data/harbour",
    "MODEL.BACKBONE.PRETRAIN": False,
}


def write_site():
    shutil.copytree("data/plaza/bounding_box_train", "site/clips/monday")
    rows = ["path,camera,clip,track,frame"]
    for file in sorted(Path("site/clips/monday").iterdir()):
        person, camera, shot = map(int, file.stem.replace("c", "").split("_"))
        rows.append(f"clips/monday/{file.name},{camera},monday,{person},{person // 2 * 10 + shot}")
    Path("site/crops.csv").write_text("\n".join(rows))


def make_runs():
    Path("expected").mkdir()
    for run, ended, target in (
        ("stopped", "finished", "site/crops.csv"),
        ("by_folder", "ended", "site"),
    ):
        with stopping_after(29):
            keys = KEYS | {"DATASETS.TARGETS": target}
            train("configs/USL/quickstart.yml", run, keys, code=128 + signal.SIGTERM)
        shutil.copytree(run, ended)
        train(f"{ended}/config.yaml", ended, {}, "--resume")
        expect(ended)
    shutil.rmtree("ended")
    command("embed", "finished", "site/crops.csv", "-o", "gallery.npz")
    command("export", "finished", "--for", "boxmot", "-o", "model.onnx")


if __name__ == "__main__":
    torch.set_num_threads(1)
    FOLDER.mkdir()
    with contextlib.chdir(FOLDER), mock.patch.object(socket, "gethostname", lambda: "host"):
        draw_data()
        write_site()
        make_runs()
        for unused in ("plaza", "subway"):
            shutil.rmtree(f"data/{unused}")
    shutil.make_archive(str(HERE / "format-2"), "zip", FOLDER)
    shutil.rmtree(FOLDER)

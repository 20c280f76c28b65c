"""No command replaces what it did not make."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from support import IDM, arguments, refuses, results, snapshot, succeeds, train

HAND_WRITTEN = f"_BASE_: {IDM}  # my notes\n"


@pytest.fixture(autouse=True)
def desk(idm_run, site, tmp_path, monkeypatch):
    """A working folder with a finished run, its data, and files of the user's own."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(idm_run, "run")
    shutil.copy(site / "query/0009_c1_00.jpg", "photo.jpg")
    shutil.copy("photo.jpg", "photo.png")
    shutil.copy("run/model_final.pth", "copy.pth")
    Path("crops.csv").write_text("path\nphoto.jpg\n")
    Path("noted.csv").write_text("query,rank,gallery,cosine\na,1,b,0.5,checked by me\n")
    Path("mine.yaml").write_text(HAND_WRITTEN)
    Path("link.csv").symlink_to("crops.csv")
    Path("folder.npz").mkdir()
    np.savez("arrays.npz", embeddings=np.ones(3))
    torch.save({"model": {"heads.weight": torch.ones(5, 3)}}, "stock.pth")
    onnx.save(onnx.ModelProto(ir_version=10), "detector.onnx")


SEARCH = "search run --gallery crops.csv --query photo.jpg -o"


@pytest.mark.parametrize(
    ("command", "spared"),
    [
        (f"{SEARCH} crops.csv", "crops.csv"),
        (f"{SEARCH} link.csv", "link.csv"),
        (f"{SEARCH} noted.csv", "noted.csv"),
        (f"{SEARCH} photo.jpg", "photo.jpg"),
        (f"{SEARCH} new.csv -o photo.png", "photo.png"),
        ("embed run site -o arrays.npz", "arrays.npz"),
        ("embed run site -o folder.npz", "folder.npz"),
        ("export run -o detector.onnx", "detector.onnx"),
        ("export run --for fastreid -o mine.pth", "mine.yaml"),
        ("export run --for fastreid -o stock.pth", "stock.pth"),
        ("export run --for fastreid -o run/config.pth", "run/config.yaml"),
        ("export copy.pth --for fastreid -o copy.pth", "copy.pth"),
        ("export copy.pth --for fastreid -o run/model_final.pth", "run/model_final.pth"),
    ],
)
def test_another_kind_of_file_is_not_replaced(command, spared, tmp_path):
    before = snapshot(tmp_path)
    assert refuses(*command.split()).startswith(f"{spared} would be overwritten")
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    "command",
    [
        "embed run site/query -o out.npz",
        f"{SEARCH} out.csv",
        f"{SEARCH} out.png",
        f"{SEARCH} out.jpg",
        "export run --for fastreid -o out.pth",
    ],
)
def test_an_earlier_output_is_replaced_and_stays_private(command):
    *words, output = command.split()
    succeeds(*words, output)
    Path(output).chmod(0o600)
    os.utime(output, (0, 0))
    succeeds(*words, output)
    assert Path(output).stat().st_mtime > 0
    assert Path(output).stat().st_mode & 0o777 == 0o600


def test_a_searchs_picture_does_not_join_the_gallery_that_it_lies_in():
    search = ["search", "run", "--query", "photo.jpg", "--gallery", "site/query", "--top", 99]
    for _ in range(2):
        succeeds(*search, "-o", "site/query/found.png", "-o", "found.csv")
        assert len(Path("found.csv").read_text().splitlines()) == 1 + 8


def test_a_link_to_an_earlier_output_stays_a_link():
    succeeds("embed", "run", "photo.jpg", "-o", "stored.npz")
    Path("latest.npz").symlink_to("stored.npz")
    succeeds("embed", "run", "site/query", "-o", "latest.npz")
    assert Path("latest.npz").is_symlink()
    assert len(np.load("stored.npz")["paths"]) == 1 + 8


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("config.yaml", HAND_WRITTEN),
        ("config.yaml", None),  # another run's, copied here to be edited
        ("metrics.json", '{"iteration": 199, "total_loss": 7.5}\n'),  # stock fast-reid's
        ("results.json", '{"detector": 0.8}'),
    ],
)
def test_training_and_scoring_spare_the_users_files(name, content):
    content = content or Path("run/config.yaml").read_text()
    Path(name).write_text(content)
    assert f"{name} would be overwritten" in refuses(*arguments(IDM, "."))
    succeeds("train", "--eval-only", "MODEL.WEIGHTS", "copy.pth", "DATASETS.TESTS", "small/market")
    assert results(Path("eval"))["datasets"] == results(Path("run"))["datasets"]
    assert Path(name).read_text() == content


def test_notes_in_a_runs_config_survive_resuming_from_it():
    noted = "# my notes\n" + Path("run/config.yaml").read_text()
    noted = noted.replace("MAX_EPOCH: 2", "MAX_EPOCH: 3")
    noted = (
        noted[: noted.index("OUTPUT_DIR:")] + "OUTPUT_DIR: run\n" + noted[noted.index("SEED:") :]
    )
    Path("run/config.yaml").write_text(noted)
    succeeds("train", "--config-file", "run/config.yaml", "--resume")
    assert results(Path("run"))["epochs"] == [3]
    assert Path("run/config.yaml").read_text() == noted


def test_a_checkpoint_that_the_user_put_aside_is_not_pruned():
    shutil.copy("run/model_0000002.pth", "run/model_1.pth")
    train(IDM, "run", {"SOLVER.MAX_EPOCH": 3}, "--resume")
    assert sorted(file.stem for file in Path("run").glob("model_[0-9]*")) == [
        "model_0000004",
        "model_0000006",
        "model_1",
    ]


def test_a_report_replaces_only_a_report():
    for _ in range(2):
        succeeds("report", "run", "--no-photos")
    Path("run/report.html").write_text("<title>My write-up</title>")
    assert "would be overwritten" in refuses("report", "run")

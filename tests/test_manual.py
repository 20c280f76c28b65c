"""Runs the manual's bash and python blocks, with training cut to the tests' size."""

import json
import re
import shutil
import sys

import numpy as np
import pytest

import foreign
import reidbridge
import support
from footage import scenes
from support import (
    ROOT,
    SMALL,
    assert_same_weights,
    records,
    results,
    run_commands,
    saved,
    snapshot,
)

PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "datasets/README.md",
    *sorted((ROOT / "docs").glob("*.md")),
]


def follow(page, folder, start="", end=None):
    """From one heading to another. Returns the variables that the Python there leaves."""
    variables, text = {}, (ROOT / "docs" / page).read_text()
    text = text[text.index(start) : end and text.index(end)]
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if saved_as := re.match(r"# (\S+\.\w+)\n", code):
            (folder / saved_as[1]).write_text(code)
        elif language == "python":
            exec(code, variables)
        elif language == "bash":
            run_commands(code)
    return variables


@pytest.fixture
def folder(tmp_path, monkeypatch):
    load = reidbridge.load_config
    monkeypatch.setattr(reidbridge, "load_config", lambda file, keys: load(file, [*SMALL, *keys]))
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_from_two_folders_to_a_deployed_model(datasets, folder):
    crops = folder / "crops"
    for name in ("source", "target", "query"):
        (crops / name).mkdir(parents=True)
    for number, file in enumerate(sorted(datasets.glob("small/viper/bounding_box_train/*"))):
        (crops / "source" / file.name[:4]).mkdir(exist_ok=True)
        shutil.copy(file, crops / "source" / file.name[:4] / f"{number}.jpg")
    for number, file in enumerate(sorted(datasets.glob("small/market/bounding_box_train/*"))):
        shutil.copy(file, crops / "target" / f"0000_{file.name[5:7]}_{number:03}.jpg")
    shutil.copy(crops / "target/0000_c1_000.jpg", crops / "query/1.jpg")
    shutil.copytree(datasets / "small/market", crops / "test")

    follow("data.md", folder)
    follow("training.md", folder)
    variables = follow("deployment.md", folder, end="## A new site")
    assert np.abs(variables["rows"][0] - np.load("gallery.npz")["embeddings"][0]).max() < 1e-4
    assert "0000_c1_000.jpg,1.0000" in (folder / "matches.csv").read_text().splitlines()[1]
    assert (folder / "logs/mine/report.html").exists()


def test_a_new_site_a_migration_and_an_erasure(datasets, folder):
    sites = {"source": "viper", "station": "cuhk03", "airport": "prid", "visitors": "cuhk03"}
    for name, subset in (sites | {"arrivals": "market/query"}).items():
        shutil.copytree(datasets / "small" / subset, folder / "crops" / name)
    (folder / "crops/request").mkdir()
    for file in folder.glob("crops/station/bounding_box_train/0005_*"):
        shutil.copy(file, folder / "crops/request")

    follow("deployment.md", folder, "## A new site")
    assert len(results(folder / "logs/autumn")["lifelong"]["sites"]) == 3
    assert (
        np.load("autumn.npz")["embeddings"].shape[1] == np.load("spring.npz")["embeddings"].shape[1]
    )
    theirs = set(snapshot(folder / "crops/request").values())
    assert not theirs & set(snapshot(folder / "logs").values())
    assert not any("train/0005_" in path for path in np.load("spring.npz")["paths"])


def test_the_readmes_road_from_footage_to_a_tracker(folder, monkeypatch):
    """Twelve people in colours of their own, three abreast."""
    colours = np.random.default_rng(0).integers(256, size=(12, 3))
    monkeypatch.setattr(scenes, "COLOURS", dict(enumerate(colours, start=1)))
    rows = []
    for person in range(12):
        frames = range(1 + person // 3 * 30, 31 + person // 3 * 30)
        rows += scenes.walk(person + 1, 10, 10 + person % 3 * 70, 9, frames)
    scenes.film("door.mp4", scenes.draw(rows, frames=120))
    (folder / "door.txt").write_text(scenes.table(sorted(rows)))

    foreign.write_onnx("osnet_x0_25_msmt17.onnx")
    (road,) = re.findall(r"```bash\n(reidbridge crop.*?)```", PAGES[0].read_text(), re.DOTALL)
    *_, settings = outputs = run_commands(road)
    assert len(outputs) == 6
    assert "in 12 tracks" in outputs[2]
    found = results(folder / "logs/site")["evidence"]["site"]
    assert (found["tracks"], found["pairs_seen_together"], found["after"]) == (3, 3, 100)
    assert "Did the model get better?" in (folder / "logs/site/report.html").read_text()
    threshold = (1 + max(found["threshold@FAR=1%"], 0.6)) / 2
    assert f"appearance_thresh: {threshold:.3f}" in settings
    crops = sorted(folder.glob("site/clips/*/*.jpg"))
    exported, trained = (reidbridge.Embedder(model)(crops) for model in ("reid.onnx", "logs/site"))
    assert np.abs(exported - trained).max() < 1e-4


def test_the_worked_examples(folder):
    assert len(follow("extending.md", folder, end="## Inside")["labels"]) == 500
    assert records(folder / "logs/extended", "loss_gap")
    assert results(folder / "logs/extended")["clustering"]["clusters"] == 60

    run = folder / "logs/less_forget"
    assert len((folder / "less_forget.py").read_text().splitlines()) < 30
    assert {step["site"] for step in records(run, "loss_less_forget")} == {1, 2}
    lengths = saved(run)["model"]["working.heads.weight"].norm(dim=1).numpy()
    assert lengths[120:].mean() == pytest.approx(lengths[:120].mean(), rel=1e-6)


def test_inside_a_fast_reid_script(folder, monkeypatch):
    """With enough steps that no two distances tie, since the two programs rank ties differently."""
    longer = [*SMALL, "SOLVER.ITERS_PER_EPOCH", 15]
    for module in (support, sys.modules[__name__]):
        monkeypatch.setattr(module, "SMALL", longer)
    found = follow("extending.md", folder, "## Inside")
    ours = results(folder / "logs/IDM/quickstart")["datasets"]["GeneratedSubway"]
    assert found["scores"]["mAP"] == pytest.approx(ours["mAP"], abs=0.01)
    assert found["scores"]["mINP"] == pytest.approx(ours["mINP"], abs=0.01)
    assert found["losses"].keys() == {
        f"loss_{name}" for name in ("cls", "triplet", "xbm", "bridge_pred", "bridge_feat", "div")
    }
    assert found["model"].mixer.fc1.weight.grad.any()

    written = [json.loads(line) for line in (folder / "watched.json").read_text().splitlines()]
    latest = {key: value for line in written for key, value in line.items()}
    assert latest.keys() >= {"total_loss", "loss_xbm", "lr", "clusters", "GeneratedSubway/mAP"}
    assert latest["time"] > 0
    steps = [value for value, _ in found["trainer"].storage.history("total_loss").values()]
    recorded = records(folder / "logs/watched", "total_loss")
    assert [line["total_loss"] for line in recorded] == pytest.approx(
        np.reshape(steps, (2, 15)).mean(1)
    )
    assert_same_weights(folder / "logs/watched", folder / "logs/IDM/quickstart")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_config_names_exist(page):
    text, shipped = page.read_text(), [str(file) for file in (ROOT / "configs").rglob("*.yml")]
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", text):
        titles = re.findall(r"^#+ (.*)", (page.parent / file if file else page).read_text(), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
    named = set(re.findall(r"[`\s]([\w/-]+\.yml)", text)) - {"mine.yml"}
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in shipped)] == []

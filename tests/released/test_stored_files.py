"""What reidbridge 0.1.0 stored still opens, resumes and continues. make_archive.py lists it."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import yaml
from PIL import Image

from reidbridge.data.readers.generated import SCENES, write_site
from support import records, refuses, results, saved, snapshot, succeeds

HERE = Path(__file__).parent
BACKBONE = ("--import", HERE / "archived_backbone.py")
QUERIES = Path("data/harbour/query")
# Between two processors' embeddings: of the same weights, and after a few steps on each.
ROUNDING, DRIFT = 1e-5, 1e-3


@pytest.fixture(autouse=True)
def in_the_archive(tmp_path, monkeypatch):
    shutil.unpack_archive(HERE / "0.1.0.zip", tmp_path)
    monkeypatch.chdir(tmp_path)


def training(run, *words):
    return ["train", "--config-file", f"{run}/config.yaml", *BACKBONE, *words]


def embedded(checkpoint):
    Path("queries.npz").unlink(missing_ok=True)
    succeeds("embed", checkpoint, QUERIES, *BACKBONE, "--device", "cpu", "-o", "queries.npz")
    return dict(np.load("queries.npz"))


def expected(name):
    """The results and the queries' embeddings, as 0.1.0 gave them."""
    return json.loads(Path(f"expected/{name}.json").read_text()) | dict(
        np.load(f"expected/{name}.npz")
    )


def distance(rows, name):
    return np.abs(rows - expected(name)["embeddings"]).max()


def assert_scores_as(run, name):
    found, wanted = results(Path(run))["datasets"], expected(name)["datasets"]
    assert found.keys() == wanted.keys()
    for test in wanted:
        for metric in ("mAP", "Rank-1", "mINP"):
            assert found[test][metric] == pytest.approx(wanted[test][metric], abs=0.01)


def steps(run):
    return [record["iteration"] for record in records(Path(run), "total_loss")]


def test_a_run_stopped_within_an_epoch_ends_as_it_would_have():
    output = succeeds(*training("stopped", "--resume"))
    assert "1 test images" in output and "too high" in output and "left out" not in output
    assert distance(embedded("stopped")["embeddings"], "resumed") < DRIFT
    assert_scores_as("stopped", "resumed")
    assert steps("stopped") == sorted(set(steps("stopped")))
    assert results(Path("stopped"))["iteration"] == 32


@pytest.mark.parametrize("lost", ["optimiser", "memory"])
def test_that_comparison_notices_a_part_of_the_state_that_is_lost(lost):
    file = Path("stopped/model_0000029.pth")
    content = torch.load(file, weights_only=True)
    if lost == "memory":
        content["model"]["losses.XBMLoss.features"].zero_()
    else:
        for state in content["solver"]["optimizer"].values():
            state["exp_avg"].zero_()
    torch.save(content, file)
    succeeds(*training("stopped", "--resume"))
    assert distance(embedded("stopped")["embeddings"], "resumed") > 3 * DRIFT


@pytest.mark.parametrize(("run", "length"), [("stopped", 40), ("finished", 72)])
def test_a_run_can_be_lengthened(run, length):
    before = steps(run)
    succeeds(*training(run, "--resume", "SOLVER.MAX_EPOCH", 5))
    found = results(Path(run))
    assert (found["finished"], found["epochs"][-1]) == (True, 5)
    assert steps(run)[: len(before)] == before
    assert steps(run)[-1] == found["iteration"] == length


def test_changed_data_is_still_noticed():
    Path("data/subway/bounding_box_train/0001_c1_00.png").unlink()
    assert "have changed" in refuses(*training("stopped", "--resume"))


def test_a_stream_continues_from_its_exemplars_alone():
    for site in ("plaza", "subway"):
        for file in Path("data", site, "bounding_box_train").iterdir():
            file.unlink()
    before = snapshot(Path("finished"))
    onward = ["KRC.FROM_RUN", "finished", "DATASETS.NAMES", "data/bazaar", "DATASETS.TARGETS", []]
    succeeds(*training("finished", *onward, "SOLVER.MAX_EPOCH", 1, "OUTPUT_DIR", "continued"))
    assert distance(embedded("continued")["embeddings"], "continued") < DRIFT
    assert_scores_as("continued", "continued")
    found, wanted = (
        each["lifelong"]["mAP"] for each in (results(Path("continued")), expected("continued"))
    )
    assert found["matrix"] == [pytest.approx(row, abs=0.01) for row in wanted["matrix"]]
    assert snapshot(Path("finished")) == before


@pytest.mark.parametrize("periodic", ["kept", "deleted"])
def test_resuming_a_finished_run_makes_its_model_fit_to_pass_on(periodic):
    run = Path("finished")
    if periodic == "deleted":
        (run / "model_0000064.pth").unlink()

    def holds():
        content = saved(run, "model_final.pth")
        rows = sum(len(v) for name, v in content["model"].items() if name.endswith("heads.weight"))
        return b"data/plaza" in (run / "model_final.pth").read_bytes(), rows > 0

    assert holds() == (True, True)
    before = steps(run), snapshot(run / "exemplars")
    succeeds(*training(run, "--resume"))
    assert holds() == (False, False)
    assert (steps(run), snapshot(run / "exemplars")) == before
    assert_scores_as(run, "finished")


@pytest.mark.parametrize("periodic", ["kept", "deleted"])
def test_that_model_keeps_its_id_whichever_processor_trained_it(periodic):
    """Or the galleries that it embedded would be refused."""
    run = Path("finished")
    if periodic == "deleted":
        (run / "model_0000064.pth").unlink()
    content = saved(run, "model_final.pth")
    content["model"]["gate.weight"] *= 1 + 1e-6  # as another processor rounds
    torch.save(content, run / "model_final.pth")
    before = embedded(run)["model"]
    succeeds(*training(run, "--resume"))
    assert embedded(run)["model"] == before


def test_the_checkpoint_gives_its_old_scores():
    succeeds("train", "--eval-only", *BACKBONE, "MODEL.WEIGHTS", "finished/model_final.pth")
    assert_scores_as("finished/eval", "finished")


def test_new_queries_search_the_old_gallery():
    queries = embedded("finished")
    assert queries["model"] == expected("finished")["model"]
    assert distance(queries["embeddings"], "finished") < ROUNDING

    sides = ["--gallery", "gallery.npz", "--query", QUERIES]
    succeeds("search", "finished", *BACKBONE, *sides, "--top", 1, "-o", "matches.csv")
    matches = list(csv.DictReader(Path("matches.csv").read_text().splitlines()))
    gallery = dict(np.load("gallery.npz"))
    cosines = expected("finished")["embeddings"] @ gallery["embeddings"].T
    assert [row["gallery"] for row in matches] == gallery["paths"][cosines.argmax(1)].tolist()
    assert [float(row["cosine"]) for row in matches] == pytest.approx(cosines.max(1), abs=ROUNDING)


def test_embed_adds_to_the_old_gallery():
    old = np.load("gallery.npz")["embeddings"]
    succeeds("embed", "finished", QUERIES, *BACKBONE, "--device", "cpu", "-o", "gallery.npz")
    kept, added = np.split(np.load("gallery.npz")["embeddings"], [len(old)])
    assert np.array_equal(kept, old)
    assert distance(added, "finished") < ROUNDING


def test_an_export_for_fast_reid_replaces_the_old_one_with_its_like():
    def export():
        config = yaml.safe_load(Path("stock.yaml").read_text())
        return config["MODEL"].pop("WEIGHTS"), config, saved(Path(), "stock.pth")

    _, old_config, old_weights = export()
    succeeds("export", "finished", *BACKBONE, "--for", "fastreid", "-o", "stock.pth")
    path, config, weights = export()
    assert (Path(path), config) == (Path("stock.pth").absolute(), old_config)
    torch.testing.assert_close(weights, old_weights)


@pytest.mark.slow
def test_an_onnx_export_replaces_the_old_one():
    old = Path("model.onnx").stat().st_ino
    succeeds("export", "finished", *BACKBONE, "-o", "model.onnx")
    assert Path("model.onnx").stat().st_ino != old
    images = np.stack([Image.open(file) for file in sorted(QUERIES.iterdir())]).astype(np.float32)
    session = onnxruntime.InferenceSession("model.onnx")
    (rows,) = session.run(None, {"images": images.transpose(0, 3, 1, 2)})
    assert distance(rows, "finished") < 1e-4


@pytest.mark.parametrize("run", ["stopped", "finished"])
def test_a_report_replaces_the_old_one_and_says_the_same(run):
    def page():
        text = Path(run, "report.html").read_text()
        figures = re.findall(r"<td[^>]*>\s*(-?\d+\.\d+)\s*<", text)
        return figures, text.count("data:image/jpeg"), text.count("data:image/svg")

    old, inode = page(), Path(run, "report.html").stat().st_ino
    succeeds("report", run)
    assert Path(run, "report.html").stat().st_ino != inode
    assert page() == old


def test_the_old_gallery_is_carried_to_a_later_model():
    onward = ["KRC.FROM_RUN", "finished", "DATASETS.NAMES", "data/bazaar", "DATASETS.TARGETS", []]
    succeeds(*training("finished", *onward, "SOLVER.MAX_EPOCH", 1, "OUTPUT_DIR", "continued"))
    # The manual asks for many images from the gallery's own cameras. These show other people.
    write_site(Path("others"), SCENES["Harbour"]._replace(seed=1), train=150, test=1, cameras=2)
    images = ["--images", "others/bounding_box_train"]
    succeeds("migrate", "finished", "continued", "gallery.npz", *images, *BACKBONE, "-o", "new.npz")
    migrated = dict(np.load("new.npz"))
    succeeds("embed", "continued", "data/harbour/bounding_box_test", *BACKBONE, "-o", "again.npz")
    again = dict(np.load("again.npz"))
    assert migrated["model"] == again["model"]
    mapped, unmapped = (
        np.vdot(rows["embeddings"], again["embeddings"])
        for rows in (migrated, np.load("gallery.npz"))
    )
    assert mapped > max(unmapped, 0.98 * len(again["paths"]))


@pytest.mark.parametrize("by", ["pictures", "identity"])
def test_a_person_is_forgotten_and_the_stream_goes_on(by):
    run, theirs = Path("finished"), sorted(Path("data/plaza/bounding_box_train").glob("0002_*"))
    pictures, model = {file.read_bytes() for file in theirs}, embedded(run)["model"]
    kept = [file for file in run.glob("exemplars/*/*") if file.read_bytes() in pictures]
    index = saved(run, "model_final.pth")["progress"]["exemplars"]
    (row,) = {row for name, row, *_ in index if run / "exemplars" / name in kept}

    who = ["--like", *theirs] if by == "pictures" else ["--identity", 2, "--site", "data/plaza"]
    succeeds("forget", run, "gallery.npz", *who, *BACKBONE, "--guesses", "none", "--yes")
    assert not any(map(Path.exists, kept))
    for file in run.glob("*.pth"):
        assert not saved(run, file.name)["model"]["working.heads.weight"][row].any()
    assert embedded(run)["model"] == model
    onward = ["KRC.FROM_RUN", run, "DATASETS.NAMES", "data/bazaar", "DATASETS.TARGETS", []]
    succeeds(*training(run, *onward, "SOLVER.MAX_EPOCH", 1, "OUTPUT_DIR", "continued"))

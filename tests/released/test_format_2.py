"""What the release 75c7d38 stored still opens, resumes and goes on. make_archive_2.py lists it."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from released.test_stored_files import (
    BACKBONE,
    DRIFT,
    HERE,
    ROUNDING,
    assert_scores_as,
    distance,
    embedded,
    expected,
    training,
)
from support import results, succeeds


@pytest.fixture(autouse=True)
def in_the_archive(tmp_path, monkeypatch):
    shutil.unpack_archive(HERE / "format-2.zip", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("run", "ended"), [("stopped", "finished"), ("by_folder", "ended")])
def test_a_stopped_run_ends_as_it_would_have_and_goes_further(run, ended):
    succeeds(*training(run, "--resume"))
    assert distance(embedded(run)["embeddings"], ended) < DRIFT
    assert_scores_as(run, ended)
    for site, found in expected(ended).get("evidence", {}).items():
        assert results(Path(run))["evidence"][site]["before"] == found["before"]
    succeeds(*training(run, "--resume", "SOLVER.MAX_EPOCH", 5))
    assert results(Path(run))["iteration"] == 40


@pytest.mark.parametrize("model", ["finished", "model.onnx"])
def test_the_model_and_its_export_keep_their_id_and_serve_the_gallery(model):
    queries = embedded(model)
    assert queries["model"] == expected("finished")["model"] == np.load("gallery.npz")["model"]
    assert distance(queries["embeddings"], "finished") < ROUNDING


def test_a_finished_run_goes_on_to_the_next_site_with_its_own_config():
    onward = ["KRC.FROM_RUN", "finished", "DATASETS.TARGETS", "data/bazaar", "OUTPUT_DIR", "next"]
    succeeds(*training("finished", *onward, "SOLVER.MAX_EPOCH", 1))
    assert results(Path("next"))["lifelong"]["sites"] == ["site/crops.csv", "data/bazaar"]
    succeeds("report", "next")


def test_a_person_leaves_the_site_and_the_gallery_and_the_run_resumes():
    theirs, count = sorted(Path("site").rglob("0002_c1*")), len(np.load("gallery.npz")["paths"])
    who = ["--like", theirs[0], "--guesses", "none", "--yes", *BACKBONE]
    succeeds("forget", "site", "stopped", "finished", "gallery.npz", *who)
    assert not any(map(Path.exists, theirs))
    assert len(np.load("gallery.npz")["paths"]) == count - len(theirs) < count - 1
    succeeds(*training("stopped", "--resume"))
    assert results(Path("stopped"))["iteration"] == 32

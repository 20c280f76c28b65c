"""model_final.pth serves everything that it is passed on for, and says nothing of the data."""

import shutil

import numpy as np
import pytest

from reidbridge import Embedder
from support import IDM, KRC, refusal, refuses, results, saved, succeeds, train


def test_it_holds_no_name_of_data_and_nothing_for_each_person(any_run):
    content = (any_run / "model_final.pth").read_bytes()
    assert [name for name in (b"small/", bytes(any_run), b"site1/") if name in content] == []
    shared, whole = (saved(any_run, name)["model"] for name in ("model_final.pth", "run_state.pth"))
    classifiers = [name for name in whole if name.endswith("heads.weight")]
    assert {(len(whole[name]) > 0, len(shared[name])) for name in classifiers} == {(True, 0)}


def test_no_key_passes_a_path_on(idm_run, site, tmp_path):
    keys = {
        "DATASETS.NAMES": site,
        "KRC.SITE_TEST": site,
        "KRC.PER_SITE": [[str(site), "SOLVER.MAX_EPOCH", 1]],
        "MODEL.WEIGHTS": shutil.copy(idm_run / "model_final.pth", tmp_path),
        "CUSTOM.MASKS": [str(site / "masks")],
        "CUSTOM.VARIANT": "timm/narrow",
    }
    config = saved(train(KRC, tmp_path / "run", keys), "model_final.pth")["config"]
    assert (str(tmp_path) in config, "timm/narrow" in config) == (False, True)


def test_alone_it_is_the_same_model(any_run, site, tmp_path):
    passed_on = shutil.copy(any_run / "model_final.pth", tmp_path)
    ours, theirs = Embedder(any_run / "run_state.pth"), Embedder(passed_on)
    images = sorted((site / "query").iterdir())
    assert ours.model_id == theirs.model_id
    assert np.array_equal(ours(images), theirs(images))
    score = ["train", "--eval-only", "MODEL.WEIGHTS", passed_on]
    assert "Name a test set" in refuses(*score)
    succeeds(*score, "DATASETS.TESTS", "small/market")
    expected = results(any_run)["datasets"]["small/market"]
    assert results(tmp_path / "eval")["datasets"] == {"small/market": expected}


def test_it_does_not_borrow_the_state_of_another_run(idm_run, krc_run, tmp_path):
    shutil.copy(krc_run / "run_state.pth", tmp_path)
    weights = shutil.copy(idm_run / "model_final.pth", tmp_path)
    assert "Name a test set" in refuses("train", "--eval-only", "MODEL.WEIGHTS", weights)


def test_a_stream_goes_on_from_the_runs_state_only(krc_run, tmp_path):
    run = shutil.copytree(krc_run, tmp_path / "run", ignore=shutil.ignore_patterns("run_state.*"))
    keys = {"DATASETS.NAMES": "small/prid", "KRC.FROM_RUN": run}
    assert "Put run_state.pth back" in refusal(KRC, tmp_path / "later", keys)


@pytest.mark.parametrize("chosen", [None, "torchvision"])
def test_weights_bring_their_stem_pool_unless_one_is_chosen(chosen, tmp_path):
    """The shipped config has torchvision's."""
    short = {"SOLVER.MAX_EPOCH": 1}
    first = train(IDM, tmp_path / "first", short | {"MODEL.BACKBONE.STEM_POOL": "fastreid"})
    succeeds("export", first, "--for", "fastreid", "-o", tmp_path / "stock.pth")
    for weights in (first / "model_final.pth", tmp_path / "stock.pth"):
        keys = {"MODEL.WEIGHTS": weights} | ({"MODEL.BACKBONE.STEM_POOL": chosen} if chosen else {})
        run = train(IDM, tmp_path / weights.stem, short | keys)
        train(IDM, run, keys, "--resume")
        assert f"STEM_POOL: {chosen or 'fastreid'}" in saved(run)["config"]
    scored = results(train(IDM, tmp_path / "scored", keys, "--eval-only"))["datasets"]
    assert (scored == results(first)["datasets"]) == (not chosen)

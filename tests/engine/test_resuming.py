"""What --resume takes, what it refuses, and that a run's files say what really happened."""

import shutil

import pytest
import torch

import reidbridge
from support import (
    IDM,
    KRC,
    STREAM,
    arguments,
    assert_same_weights,
    invoke,
    records,
    refusal,
    refuses,
    results,
    saved,
    snapshot,
    succeeds,
    train,
)


@pytest.fixture
def run(idm_run, tmp_path):
    """Finished after two epochs of two steps."""
    return shutil.copytree(idm_run, tmp_path / "run")


def delete(run, pattern):
    for file in run.glob(pattern):
        file.unlink()


def test_another_run_in_the_folder_is_left_alone(run, site):
    before = snapshot(run)
    assert "Pass --resume" in refusal(IDM, run)
    assert "MODEL.IDM.STAGE was 0" in refusal(IDM, run, {"MODEL.IDM.STAGE": 1}, "--resume")
    two = {"DATASETS.TARGETS": ["small/market", "small/prid"]}
    assert "DATASETS.TARGETS was" in refusal(IDM, run, two, "--resume")
    next((site / "bounding_box_train").iterdir()).unlink()
    assert "have changed" in refusal(IDM, run, {"DATASETS.TARGETS": site}, "--resume")
    assert snapshot(run) == before


def test_a_finished_run_can_be_resumed_and_lengthened(idm_run, tmp_path):
    run = train(IDM, tmp_path, {"SOLVER.MAX_EPOCH": 1})
    for _ in range(2):
        assert_same_weights(train(IDM, run, {}, "--resume"), idm_run)
        assert records(run, "iteration") == records(idm_run, "iteration")
    delete(run, "model_0*")
    assert results(train(IDM, run, {}, "--resume")) == results(idm_run)


def test_the_same_data_at_another_path_goes_on(idm_run, site, tmp_path):
    run = train(IDM, tmp_path / "run", {"SOLVER.MAX_EPOCH": 1})
    assert_same_weights(train(IDM, run, {"DATASETS.TARGETS": f"{site}/"}, "--resume"), idm_run)


def test_a_streams_finished_site_is_followed_when_it_moves(krc_run, site, tmp_path):
    run = shutil.copytree(krc_run, tmp_path / "run")
    other = {"DATASETS.NAMES": ["small/viper", "small/prid", "small/cuhk03"]}
    assert "small/prid, or of its source, have changed" in refusal(KRC, run, other, "--resume")
    moved = ["small/viper", str(site), "small/cuhk03"]
    found = results(train(KRC, run, {"DATASETS.NAMES": moved}, "--resume"))["lifelong"]
    assert found == results(krc_run)["lifelong"] | {"sites": moved}


def test_a_stream_says_how_long_each_site_trained(stream_run, tmp_path):
    run = shutil.copytree(stream_run, tmp_path / "run")
    found = results(train(STREAM, run, {"SOLVER.MAX_EPOCH": 3}, "--resume"))
    assert (found["epochs"], found["iteration"]) == ([2, 2, 3], 14)


@pytest.mark.parametrize(
    ("deleted", "keys", "cause"),
    [
        ("none", {"SOLVER.MAX_EPOCH": 1}, "has reached epoch 2"),
        ("none", {"SOLVER.BASE_LR": 0.1}, "no step is left"),
        ("model_0*", {"SOLVER.MAX_EPOCH": 3}, "only the final checkpoint"),
        ("model_0*", {"DATASETS.TESTS": "small/prid"}, "--eval-only"),
        ("model_0*", {"DATASETS.NAMES": "small/prid"}, "have changed"),
        ("*[0-9e].pth", {}, "holds the model alone"),
        ("*.pth", {}, "checkpoints are gone"),
    ],
)
def test_a_config_that_would_claim_other_training_is_refused(run, deleted, keys, cause):
    delete(run, deleted)
    before = snapshot(run)
    assert cause in refusal(IDM, run, keys, "--resume")
    assert snapshot(run) == before


def test_a_damaged_checkpoint_gives_way_to_the_one_before(run, idm_run):
    delete(run, "*[el].pth")
    (run / "model_0000004.pth").write_bytes((run / "model_0000004.pth").read_bytes()[:9000])
    assert "model_0000004.pth is damaged" in succeeds(*arguments(IDM, run, {}, "--resume"))
    assert_same_weights(run, idm_run)


def test_a_lengthened_run_that_failed_is_not_finished(run):
    class Failing(reidbridge.SiteTrainer):
        def before_epoch(self):
            raise OSError("No space left on device")

    cfg = reidbridge.load_config(run / "config.yaml", ["SOLVER.MAX_EPOCH", 4, "OUTPUT_DIR", run])
    with pytest.raises(OSError, match="No space"):
        Failing(cfg).train(resume=True)
    succeeds("report", run)
    page = (run / "report.html").read_text()
    assert all(text in page for text in ("In progress or stopped", "earlier model, after 4 steps"))
    assert results(run)["finished"] is False


def test_a_nan_loss_stops_the_run_and_the_advice_works(idm_run, tmp_path):
    train(IDM, tmp_path, {"SOLVER.MAX_EPOCH": 1})
    before = {file: file.read_bytes() for file in tmp_path.glob("*.pth")}
    code, output = invoke(*arguments(IDM, tmp_path, {"SOLVER.BASE_LR": 1e30}, "--resume"))
    assert (code, "became NaN" in output) == (1, True)
    assert {file: file.read_bytes() for file in tmp_path.glob("*.pth")} == before
    assert_same_weights(train(IDM, tmp_path, {}, "--resume"), idm_run)


@pytest.mark.parametrize(("factor", "cause"), [(1e9, "embeddings became NaN"), (0, "the same")])
def test_a_model_that_the_last_step_ruins_is_not_saved(run, factor, cause):
    """Its weights and its losses are all finite."""

    class Ruining(reidbridge.SiteTrainer):
        def after_epoch(self):
            for weight in self.model.backbone.parameters():
                weight.data *= factor if weight.ndim == 4 else 1

    before = {file: file.read_bytes() for file in run.glob("*.pth")}
    keys = ["SOLVER.MAX_EPOCH", 3, "OUTPUT_DIR", run, "DATASETS.TESTS", []]
    with pytest.raises(reidbridge.UserError, match=f"diverged: .*{cause}"):
        Ruining(reidbridge.load_config(run / "config.yaml", keys)).train(resume=True)
    assert {file: file.read_bytes() for file in run.glob("*.pth")} == before


def test_a_diverged_model_gives_no_rows_matches_or_export(run, site):
    content = saved(run, "model_final.pth")
    content["model"] = {k: v * 1e9 if v.ndim == 4 else v for k, v in content["model"].items()}
    torch.save(content, run / "model_final.pth")
    for words in (
        ["embed", run, site, "-o", run / "out.npz"],
        ["search", run, "--gallery", site, "--query", site],
        ["export", run, "--for", "fastreid", "-o", run / "out.pth"],
    ):
        assert "diverged" in refuses(*words)
    assert not list(run.glob("out.*"))


@pytest.mark.parametrize("config", [IDM, KRC])
def test_a_run_from_before_the_authors_conventions_resumes_without_them(config, tmp_path):
    earlier = {"VERSION": 1, "MODEL.BN.RUNNING": "all", "INPUT.REA.BOXES": "torchvision"}
    earlier |= {"MODEL.HEADS.NECK_BIAS": False, "MODEL.HEADS.NEW_CLASSES": "centroids"}
    one_site = {"DATASETS.NAMES": "small/viper"}
    stopped = train(config, tmp_path / "stopped", earlier | one_site | {"SOLVER.MAX_EPOCH": 1})
    train(config, stopped, one_site, "--resume")
    assert_same_weights(stopped, train(config, tmp_path / "unbroken", earlier | one_site))

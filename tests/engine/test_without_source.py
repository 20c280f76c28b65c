"""Training on targets alone, with tracks, and what a run says of itself without labels."""

import shutil

import pytest

import stand_ins
from support import (
    IDM,
    STREAM,
    TRACKED,
    USL,
    assert_same_weights,
    last_periodic,
    records,
    results,
    saved,
    succeeds,
    train,
)

NO_SOURCE = {"DATASETS.NAMES": []}
IDM_PLUS = "configs/IDM/cpu_small_plus.yml"


def evidence(run):
    (found,) = results(run)["evidence"].values()
    return found


def test_a_run_starts_from_any_reid_checkpoint_and_scores_that_first(usl_run, krc_run, tmp_path):
    again = train(USL, tmp_path / "again", TRACKED | {"MODEL.WEIGHTS": usl_run / "model_final.pth"})
    assert evidence(again)["before"] == pytest.approx(evidence(usl_run)["after"])
    keys = {"MODEL.WEIGHTS": krc_run / "model_final.pth", "SOLVER.BASE_LR": 1e-9}
    found, start = saved(train(USL, tmp_path / "pair", keys))["model"], saved(krc_run)["model"]
    name = "backbone.conv1.weight"
    assert (found[name] - start[f"working.{name}"]).abs().max() < 1e-6


def test_an_idm_config_trains_without_its_source(tmp_path):
    run = train(IDM_PLUS, tmp_path, NO_SOURCE)
    assert len(records(run, "loss_proxy")) == 2
    assert not records(run, "loss_div")


def test_a_stream_starts_without_labels_and_judges_each_site(datasets, tmp_path):
    later = stand_ins.tracked(datasets / "small/cuhk03", tmp_path / "later.csv")
    targets = ["small/tracks.csv", str(later)]
    run = train(STREAM, tmp_path / "run", NO_SOURCE | {"DATASETS.TARGETS": targets})
    assert list(results(run)["evidence"]) == results(run)["lifelong"]["sites"] == targets
    assert {step["site"] for step in records(run, "loss_div")} == {1}


@pytest.mark.parametrize("config", [USL, IDM, IDM_PLUS])
def test_held_out_tracks_are_not_trained_on(config, site, tmp_path):
    keys = {"DATASETS.TARGETS": stand_ins.tracked(site, tmp_path / "t.csv"), "SOLVER.MAX_EPOCH": 1}
    run = train(config, tmp_path / "run", keys)
    assert len(last_periodic(run)["progress"]["labels"]) == 48 - 3 * evidence(run)["tracks"] == 39
    whole = train(config, tmp_path / "whole", keys | {"DATASETS.HELD_OUT": 0})
    assert len(last_periodic(whole)["progress"]["labels"]) == 48
    assert "evidence" not in results(whole)


def test_scrambling_the_identities_of_tracked_crops_changes_nothing(
    guided_run, guide, site, tmp_path
):
    manifest = stand_ins.tracked(site, tmp_path / "tracks.csv")
    header, *lines = manifest.read_text().splitlines()
    rows = [f"identity,{header}"]
    for number, line in enumerate(lines):
        path, rest = line.split(",", 1)
        moved = shutil.move(path, tmp_path / f"{number * 7 % 11}_c1_{number}.jpg")
        rows.append(f"{number % 5},{moved},{rest}")
    manifest.write_text("\n".join(rows))
    scrambled = train(USL, tmp_path / "run", {"DATASETS.TARGETS": manifest, "MODEL.GUIDE": guide})
    assert_same_weights(scrambled, guided_run)
    assert evidence(scrambled) == evidence(guided_run)


def test_a_model_that_got_worse_is_called_so_first(usl_run, tmp_path):
    run = shutil.copytree(usl_run, tmp_path / "run")
    text = (run / "results.json").read_text()
    (run / "results.json").write_text(text.replace(f'"{evidence(run)["verdict"]}"', '"worse"'))
    succeeds("report", run)
    top = (run / "report.html").read_text().split("<h2>")[1]
    scores = "{before:.1f} before, {after:.1f} after".format(**evidence(run))
    assert f"The model got worse: {scores}" in top
    assert "Keep using the starting model" in top

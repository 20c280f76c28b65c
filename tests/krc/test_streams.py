import shutil

import pytest

from reidbridge.krc.pair import ModelPair
from support import (
    KRC,
    STREAM,
    assert_same_weights,
    records,
    refusal,
    results,
    saved,
    succeeds,
    train,
)

SITES = ["small/viper", "small/market", "small/cuhk03"]


@pytest.fixture
def own_datasets(datasets, tmp_path, monkeypatch):
    monkeypatch.setenv("FASTREID_DATASETS", str(tmp_path))
    return shutil.copytree(datasets / "small", tmp_path / "small").parent


def test_results_hold_the_matrix_and_its_averages(krc_run):
    found = results(krc_run)
    assert found["lifelong"]["sites"] == SITES
    for metric in ("mAP", "Rank-1"):
        summary, final = found["lifelong"][metric], [found["datasets"][s][metric] for s in SITES]
        assert [sum(value is not None for value in row) for row in summary["matrix"]] == [1, 2, 3]
        assert summary["matrix"][-1] == final
        assert summary["seen_average"][-1] == pytest.approx(sum(final) / 3)
        assert summary["unseen_average"][-1] == found["datasets"]["small/prid"][metric]
        assert summary["BWT"] is not None
        assert summary["FWT"] is None


def test_exemplars_are_images_beside_the_weights(krc_run, datasets):
    originals = {file.read_bytes() for file in (datasets / "small").glob("*/bounding_box_train/*")}
    kept = [file.read_bytes() for file in (krc_run / "exemplars").glob("*/*")]
    assert len(kept) == 3 * 8 * 2
    assert set(kept) < originals
    assert not any(image in (krc_run / "run_state.pth").read_bytes() for image in kept)
    assert {label for _, label, *_ in saved(krc_run)["progress"]["exemplars"]} == set(range(24))
    assert saved(krc_run)["model"]["memory.heads.weight"].shape == (24, 24)


@pytest.mark.parametrize("recipe", ["krc", "stream"])
def test_a_site_added_later_without_the_earlier_folders(
    recipe, krc_run, stream_run, own_datasets, tmp_path
):
    config, key = (KRC, "DATASETS.NAMES") if recipe == "krc" else (STREAM, "DATASETS.TARGETS")
    first = train(config, tmp_path / "first", {key: SITES[recipe == "stream" : 2]})
    for name in SITES[:2]:
        shutil.rmtree(own_datasets / name / "bounding_box_train")
    later = train(
        config, tmp_path / "later", {"DATASETS.NAMES": [], key: SITES[2], "KRC.FROM_RUN": first}
    )
    in_one_go = krc_run if recipe == "krc" else stream_run
    assert_same_weights(later, in_one_go)
    assert results(later) == results(in_one_go)
    weights = later / "model_final.pth"
    succeeds("train", "--eval-only", "MODEL.WEIGHTS", weights)
    with_all_sites = train(config, tmp_path / "scores", {"MODEL.WEIGHTS": weights}, "--eval-only")
    for scored in (later / "eval", with_all_sites):
        assert results(scored)["datasets"] == results(in_one_go)["datasets"]
    assert len(list(later.glob("exemplars/*/*"))) == len(list(in_one_go.glob("exemplars/*/*")))


def test_a_site_whose_test_set_is_gone_too_is_no_longer_scored(krc_run, own_datasets, tmp_path):
    shutil.rmtree(own_datasets / "small/viper")
    keys = {"DATASETS.NAMES": "small/prid", "DATASETS.TESTS": [], "KRC.FROM_RUN": krc_run}
    row = results(train(KRC, tmp_path / "later", keys))["lifelong"]["mAP"]["matrix"][-1]
    assert [value is None for value in row] == [True, False, False, False]


def test_the_working_share_shrinks_and_keys_hold_per_site(tmp_path, monkeypatch):
    shares, consolidate = [], ModelPair.consolidate
    monkeypatch.setattr(
        ModelPair,
        "consolidate",
        lambda pair, share: (shares.append(share), consolidate(pair, share)),
    )
    keys = {
        "DATASETS.NAMES": [*SITES, "small/prid"],
        "SOLVER.MAX_EPOCH": 1,
        "KRC.PER_SITE": [
            [1, "SOLVER.ITERS_PER_EPOCH", 5, "DATASETS.MAX_IDENTITIES", 3],
            ["small/market", "KRC.EXEMPLARS.SELECTOR", "FirstTen", "KRC.SITE_TEST", "VIPeR"],
        ],
    }
    run = train(KRC, tmp_path, keys)
    assert shares == [1, 1, 1 / 2, 1 / 3]
    assert [step["iteration"] for step in records(run, "lr")] == [5, 7, 9, 11]
    assert [len(list(folder.iterdir())) for folder in sorted(run.glob("exemplars/*"))] == [
        6,
        10,
        16,
        16,
    ]
    assert (
        results(run)["lifelong"]["mAP"]["matrix"][-1][1] == results(run)["datasets"]["VIPeR"]["mAP"]
    )


def test_clustering_keys_hold_per_site(tmp_path):
    keys = {"KRC.PER_SITE": [[3, "CLUSTER.NAME", "InTurn"]], "CUSTOM.CLUSTERS": [23]}
    found = [
        epoch["clusters"] == 23 for epoch in records(train(STREAM, tmp_path, keys), "clusters")
    ]
    assert found == [False, False, True, True]


def test_forward_transfer_trains_each_site_alone(krc_run, tmp_path):
    run = train(KRC, tmp_path / "stream", {"KRC.FORWARD_TRANSFER": True})
    assert_same_weights(run, krc_run)
    alone = [
        results(train(KRC, tmp_path / name, {"DATASETS.NAMES": name}))["datasets"][name]["mAP"]
        for name in SITES[1:]
    ]
    summary = results(run)["lifelong"]["mAP"]
    assert summary["FWT"] == pytest.approx(
        (summary["matrix"][1][1] + summary["matrix"][2][2] - sum(alone)) / 2
    )


def test_a_bad_last_site_is_refused_before_the_first_trains(site, tmp_path):
    def with_last(name):
        return refusal(KRC, tmp_path / "run", {"DATASETS.NAMES": [*SITES, str(name)]})

    assert "small/viper is repeated" in with_last("small/viper")
    assert "repeats the images of small/market" in with_last(site)
    for file in sorted((site / "bounding_box_train").iterdir()):
        file.rename(file.with_name(f"0000_c1_{file.name}"))
    assert "0 training identities" in with_last(site)
    assert "same at every site" in refusal(KRC, tmp_path, {"KRC.PER_SITE": [[2, "SEED", 1]]})


def test_a_distillation_without_its_images_or_classes_is_refused(tmp_path):
    assert "needs a reference half" in refusal(STREAM, tmp_path, {"KRC.REFERENCE": "none"})
    assert "knows no clusters" in refusal(STREAM, tmp_path, {"KRC.DISTILLATION": "mean_logits"})


def test_a_previous_run_that_does_not_fit_is_refused(krc_run, idm_run, tmp_path):
    def after(previous, **keys):
        keys = {"DATASETS.NAMES": "small/prid", "KRC.FROM_RUN": previous} | keys
        return refusal(KRC, tmp_path / "run", keys)

    assert "finished run" in after(tmp_path)
    assert "does not fit" in after(idm_run)
    assert "POOL_LAYER was" in after(krc_run, **{"MODEL.HEADS.POOL_LAYER": "GlobalMaxPool"})
    assert "list the new sites only" in after(krc_run, **{"DATASETS.NAMES": SITES[0]})
    copy = shutil.copytree(krc_run, tmp_path / "copy")
    next(copy.glob("exemplars/*/*")).unlink()
    assert "whole exemplars/ folder" in after(copy)

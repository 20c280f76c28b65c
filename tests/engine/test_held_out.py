"""Test images are never trained on, and only scores of one test are compared."""

import shutil

import pytest

from support import IDM, KRC, STREAM, assert_same_weights, refusal, refuses, results, train


def leak(site, into):
    """Copy the queries among other training images."""
    for file in (site / "query").iterdir():
        shutil.copy(file, into / "bounding_box_train" / f"0001_c1_{file.name}")


@pytest.mark.parametrize("recipe", ["idm", "krc", "stream"])
def test_test_images_are_left_out_of_training(recipe, request, site, tmp_path):
    config, keys = {
        "idm": (IDM, {"DATASETS.TARGETS": site}),
        "krc": (KRC, {"DATASETS.NAMES": ["small/viper", str(site), "small/cuhk03"]}),
        "stream": (STREAM, {"DATASETS.TARGETS": [str(site), "small/cuhk03"]}),
    }[recipe]
    leak(site, site)
    run = train(config, tmp_path / "run", keys)
    assert "8 images are also test images, and are left out" in (run / "log.txt").read_text()
    assert_same_weights(run, request.getfixturevalue(f"{recipe}_run"))


def test_they_stay_out_when_the_run_goes_on_without_the_test(idm_run, datasets, site, tmp_path):
    source = shutil.copytree(datasets / "small/cuhk03", tmp_path / "source")
    leak(site, source)
    run = train(IDM, tmp_path / "run", {"DATASETS.NAMES": source, "SOLVER.MAX_EPOCH": 1})
    train(IDM, run, {"DATASETS.NAMES": source, "DATASETS.TESTS": []}, "--resume")
    assert_same_weights(run, idm_run)


def test_images_that_were_trained_on_cannot_become_a_test(idm_run, krc_run, site, tmp_path):
    keys = {"DATASETS.TESTS": site / "bounding_box_train"}
    assert "too few are left" in refusal(IDM, tmp_path / "fresh", keys)
    run = shutil.copytree(idm_run, tmp_path / "run")
    assert "trains on 48 test images" in refusal(IDM, run, keys, "--resume")
    keys |= {"DATASETS.NAMES": "small/prid", "KRC.FROM_RUN": krc_run}
    assert "exemplars of small/market" in refusal(KRC, tmp_path / "later", keys)


def test_nor_are_they_scored_afterwards(idm_run, site):
    keys = ["MODEL.WEIGHTS", idm_run / "model_final.pth", "DATASETS.TESTS"]
    assert "trained on 48" in refuses("train", "--eval-only", *keys, site / "bounding_box_train")


def drop_an_image(site):
    min((site / "bounding_box_test").iterdir()).unlink()


def relabel_an_image(site):
    file = min((site / "bounding_box_test").iterdir())
    file.rename(file.with_name("0012_c1_99.jpg"))


def rename_everyone(site):
    for file in [*site.glob("query/*"), *site.glob("bounding_box_test/*")]:
        file.rename(file.with_name(f"1{file.name[1:]}"))


@pytest.mark.parametrize(
    ("change", "keys", "comparable"),
    [
        (drop_an_image, {}, False),
        (relabel_an_image, {}, False),
        (rename_everyone, {}, True),
        (rename_everyone, {"TEST.RERANK.ENABLED": True}, False),
    ],
)
def test_a_changed_test_is_not_taken_for_forgetting(site, tmp_path, change, keys, comparable):
    short = {"SOLVER.MAX_EPOCH": 1, "DATASETS.TESTS": []}
    first = train(KRC, tmp_path / "first", short | {"DATASETS.NAMES": site})
    change(site)
    keys = short | keys | {"DATASETS.NAMES": "small/prid", "KRC.FROM_RUN": first}
    found = results(train(KRC, tmp_path / "later", keys))
    summary = found["lifelong"]["mAP"]
    expected = found["datasets"][str(site)]["mAP"] if comparable else None
    assert summary["matrix"][1][0] == expected
    assert (summary["BWT_final"] is not None, summary["BWT"] is not None) == (comparable,) * 2

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from reidbridge import UserError
from reidbridge.data.readers.catalog import Entry
from reidbridge.data.readers.folders import parse_market_name
from support import IDM, KRC, refusal, results, train


def tree(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return Entry(str(root))


def labels(entry, split="train", labelled=True):
    return [(crop.identity, crop.camera) for crop in entry.read(split, labelled)]


def by_person(site):
    for number, file in enumerate(sorted(site.glob("*/*.jpg"))):
        person = file.parent / f"person {file.name[:4]}"
        person.mkdir(exist_ok=True)
        file.rename(person / f"IMG {number}.jpg")


@given(
    st.integers(-1, 10**6),
    st.integers(0, 999),
    st.sampled_from(["s1_000451_03.jpg", "_7.png", "_f0046182.JPG", ".jpg.jpg"]),
)
def test_market_names_are_read_back(identity, camera, rest):
    written = "-1" if identity < 0 else f"{identity:04}"
    assert parse_market_name(f"{written}_c{camera}{rest}") == (identity, camera)


@given(st.text())
def test_any_other_name_is_declined(name):
    assert parse_market_name(f"x{name}_2_c3_0.jpg") is None


@pytest.mark.parametrize(
    "splits", [("bounding_box_train", "bounding_box_test"), ("Train", "GALLERY")]
)
def test_junk_is_dropped_and_distractors_match_nobody(tmp_path, splits):
    names = ["-1_c1s1_1_00.jpg", "0000_c2s1_1_00.jpg", "0002_c12_7.png"]
    entry = tree(tmp_path / "unzipped", *(f"inner/{s}/{name}" for s in splits for name in names))
    assert labels(entry, "gallery") == [(None, "2"), ("2", "12")]
    assert labels(entry, labelled=False) == [(None, "1"), (None, "2"), (None, "12")]


def test_clutter_is_ignored_and_every_image_read(tmp_path):
    images = ["a.JPG", "b.jpeg", "c.jpg.jpg", "d.bmp", "e.webp", "é è.png", "deeper/f.png"]
    clutter = ["Thumbs.db", ".DS_Store", "._x.jpg", "__MACOSX/x.jpg", "notes.txt"]
    people = [f"{person}/{name}" for person in ("Zoë M", "007") for name in images + clutter]
    entry = tree(tmp_path / "run_2_c3", *people, *clutter)
    (tmp_path / "run_2_c3/007/loop").symlink_to(tmp_path / "run_2_c3")
    assert labels(entry) == [("007", None)] * 7 + [("Zoë M", None)] * 7


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["ann/0000_c1_0.jpg", "bob/0000_c2_0.jpg"], [("ann", "1"), ("bob", "2")]),
        (["x/1_c1_0.jpg", "x/2_c1_0.jpg", "y/1_c2_0.jpg"], [("1", "1"), ("2", "1"), ("1", "2")]),
    ],
)
def test_market_names_inside_folders(tmp_path, names, expected):
    assert labels(tree(tmp_path, *names)) == expected


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["x/1_c1_0.jpg", "x/2_c2_0.jpg", "y/3_c2_0.jpg"], "different identities"),
        (["ann/a.jpg", "bob/b.jpg", "stray.jpg"], "stray.jpg: outside the people's folders"),
        (["train/1_c1_0.jpg", "bounding_box_train/1_c1_0.jpg"], "could each be the train split"),
        (["query/1_c1_0.jpg", "gallery/1_c2_0.jpg"], "has no train images"),
        (["bbox_train/1/a.jpg", "bbox_test/2/a.jpg"], "bbox_test/, bbox_train/ look like splits"),
        (["train_all/1/a.jpg", "Val/2/a.jpg", "x/a.jpg"], "Val/, train_all/ look like splits"),
        (["1/a.jpg", "2/a.jpg", "test/3/a.jpg"], "test/ looks like a split"),
        ([f"{s}/{t}/1_c1_0.jpg" for s in "ab" for t in ("train", "query")], "splits inside a/, b/"),
        (["cam1/a.jpg", "cam2/a.jpg"], "cam1/, cam2/ look like cameras"),
        (["cam_a/ann/a.jpg", "Camera 2/ann/a.jpg"], "look like cameras"),
        (["2024-05-01/a.jpg", "20240502/a.jpg"], "look like days"),
        ([f"{c}/{p}/a.jpg" for c in ("door", "yard") for p in "xyz"], "seem to be x/, y/, z/"),
        (["door/person1/a.jpg", "yard/person2/a.jpg"], "seem to be person1/, person2/"),
        (["Ann/a.jpg", "ann/a.jpg"], "'Ann' and 'ann' may be one person"),
        (["notes.txt"], "has no train images"),
    ],
)
def test_an_ambiguous_or_empty_folder_is_refused(tmp_path, names, cause):
    with pytest.raises(UserError, match=cause):
        labels(tree(tmp_path, *names))


@pytest.mark.parametrize(
    "people", [("Val", "Cam", "Camille"), ("c1", "c2"), ("20190001", "20190002"), ("0", "00", "1")]
)
@pytest.mark.parametrize("inside", ["{}.jpg", "cam{}/a.jpg", "track_{}/a.jpg"])
def test_people_may_be_called_anything_ordinary(tmp_path, people, inside):
    each = range(2 if "track" in inside else 5)  # with more, they would be cameras
    entry = tree(tmp_path, *(f"{p}/{inside.format(at)}" for p in people for at in each))
    assert labels(entry) == [(person, None) for person in sorted(people) for _ in each]


def test_market_names_speak_inside_folders_of_days(tmp_path):
    entry = tree(tmp_path, "monday/1_c1_0.jpg", "monday/2_c2_0.jpg", "sunday/1_c2_0.jpg")
    assert labels(entry) == [("1", "1"), ("2", "2"), ("1", "2")]


@pytest.mark.parametrize("camera", ["train", "Gallery"])
@pytest.mark.parametrize("other", ["bus/a.jpg", "bus.jpg"])
def test_a_camera_called_like_a_split_hides_no_others(tmp_path, camera, other):
    with pytest.raises(UserError, match=f"{camera}/ would be read as a split, .* bus"):
        labels(tree(tmp_path, f"{camera}/a.jpg", other), labelled=False)


@pytest.mark.parametrize("rest", [["test", "val"], ["query", "gallery", "gt_bbox"]])
def test_folders_beside_real_splits_are_named_and_not_read(tmp_path, rest, caplog):
    entry = tree(tmp_path, *(f"{folder}/ann/a.jpg" for folder in ["train", *rest]))
    with caplog.at_level("WARNING", "reidbridge"):
        assert labels(entry) == [("ann", None)]
    assert rest[-1] in caplog.text.partition("and not")[2]


@pytest.mark.parametrize("key", ["DATASETS.NAMES", "DATASETS.TARGETS"])
def test_a_stray_name_among_market_names_is_refused(site, tmp_path, key):
    Image.new("RGB", (8, 8)).save(site / "bounding_box_train/IMG 01.jpg")
    assert "IMG 01.jpg" in refusal(IDM, tmp_path / "run", {key: site})


@pytest.mark.parametrize("config", [IDM, KRC])
def test_one_folder_per_person_trains_and_scores_without_the_camera_rule(site, tmp_path, config):
    by_person(site)
    run = train(
        config,
        tmp_path / "run",
        {"DATASETS.NAMES": site, "DATASETS.TESTS": site, "DATASETS.TARGETS": "small/viper"},
    )
    assert results(run)["datasets"][str(site)]["same_camera_rule"] is False
    assert "without the same-camera rule" in (run / "log.txt").read_text()


def test_a_bare_tree_with_no_test_set_reports_its_clusters(site, tmp_path):
    by_person(site)
    bare = shutil.move(site / "bounding_box_train", tmp_path / "bare")
    Image.new("RGB", (8, 8)).save(bare / "loose.png")
    run = train(
        "configs/IDM/cpu_small_plus.yml",
        tmp_path / "run",
        {"DATASETS.TARGETS": bare, "DATASETS.TESTS": []},
    )
    assert results(run)["datasets"] == {}
    assert results(run)["clustering"]["clusters"] > 1
    assert 0 <= results(run)["clustering"]["outlier_share"] < 1
    assert (run / "model_final.pth").exists()

import shutil
import sys

import pytest

import stand_ins
from reidbridge import DATASET_REGISTRY, UserError
from reidbridge.data.crops import SPLITS
from reidbridge.data.images import load_image
from reidbridge.data.readers.catalog import Entry
from support import IDM, ROOT, completes, refusal, snapshot, start, succeeds


def sizes(name):
    """(images, identities) of each split."""
    splits = [Entry(name).read(split) for split in SPLITS]
    return [(len(crops), len({crop.identity for crop in crops} - {None})) for crops in splits]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Market1501", [(48, 8), (8, 4), (17, 4)]),  # the distractor stays and the junk goes
        *(
            (name, [(48, 8), (8, 4), (16, 4)])
            for name in ("DukeMTMC", "PersonX", "CUHK03", "MSMT17", "CUHKSYSU")
        ),
        ("VIPeR", [(12, 6), (6, 6), (6, 6)]),
        ("PRID2011", [(8, 4), (4, 4), (8, 8)]),
        ("CUHK01", [(24, 6), (12, 6), (12, 6)]),
        ("CUHK02", [(60, 10), (6, 2), (6, 2)]),
        ("GRID", [(12, 6), (6, 6), (18, 6)]),
        ("iLIDS", [(36, 6), (6, 6), (6, 6)]),
    ],
)
def test_each_protocol(name, expected):
    assert sizes(name) == expected
    dataset = DATASET_REGISTRY.get(name)(root=Entry(name).root)
    assert [len(getattr(dataset, split)) for split in SPLITS] == [count for count, _ in expected]


@pytest.mark.parametrize("name", ["VIPeR", "PRID2011", "CUHK01", "CUHK02", "GRID", "iLIDS"])
def test_random_splits_share_nobody_and_cross_cameras(name):
    train, query, gallery = (Entry(name).read(split) for split in SPLITS)
    assert not {crop.identity for crop in train} & {crop.identity for crop in query + gallery}
    assert not {crop.camera for crop in query} & {crop.camera for crop in gallery}


def test_unreal_person_trains_only():
    assert len(Entry("UnrealPerson").read("train")) == 72
    with pytest.raises(UserError, match="training images only"):
        Entry("UnrealPerson").read("query")


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("MSMT17", "MSMT17_V1"),
        ("UnrealPerson",) * 2,
        ("PRID2011", "prid_2011"),
        ("CUHK02", "cuhk02"),
    ],
)
def test_a_copy_given_by_its_path_is_that_benchmark(datasets, tmp_path, name, folder):
    shutil.copytree(datasets / folder, tmp_path / "copy")
    by_path, by_name = (Entry(given).read("train") for given in (str(tmp_path), name))
    assert [crop[1:] for crop in by_path] == [crop[1:] for crop in by_name]


def test_msmt17_numbers_two_groups_of_people_from_zero():
    assert "shared by train and test" not in succeeds("check", "MSMT17")


def test_an_unreal_list_with_another_column_is_refused(tmp_path):
    (tmp_path / "list_unreal_train.txt").write_text("unreal v1/1.jpg 1 2\nunreal v1/2.jpg 1 2 7\n")
    with pytest.raises(UserError, match="line 2: expected 'path id camera'"):
        Entry(str(tmp_path)).read("train")


def test_msmt17_v2_is_read_and_named(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("FASTREID_DATASETS", str(tmp_path))
    stand_ins.msmt17(tmp_path / "MSMT17_V2", "mask_train_v2", "mask_test_v2")
    with caplog.at_level("INFO", "reidbridge"):
        crops = Entry("MSMT17").read("train")
    assert {crop.camera for crop in crops} == {"10", "11"}
    assert all(load_image(crop.path) for crop in crops)
    assert "from MSMT17_V2" in caplog.text


def test_the_cuhk03_release_is_unpacked_outside_the_data(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTREID_DATASETS", str(tmp_path))
    stand_ins.cuhk03_release(tmp_path / "cuhk03")
    before = snapshot(tmp_path)
    assert sizes("CUHK03") == [(48, 8), (8, 4), (16, 4)]
    assert {load_image(crop.path).size for crop in Entry("CUHK03").read("gallery")} == {(48, 96)}
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("MSMT17", "list_val.txt"),
        ("DukeMTMC", "bounding_box_train"),
        ("CUHK03", "cuhk-03.mat"),
        ("GRID", "underground"),
    ],
)
def test_a_missing_benchmark_shows_the_tree_and_where_it_looked(
    tmp_path, monkeypatch, name, expected
):
    monkeypatch.setenv("FASTREID_DATASETS", str(tmp_path))
    (tmp_path / "MSMT17_V1/train").mkdir(parents=True)
    message = refusal(IDM, tmp_path / "run", {"DATASETS.NAMES": name, "DATASETS.TESTS": []})
    assert all(part in message for part in (expected, str(tmp_path), "FASTREID_DATASETS"))


@pytest.mark.slow
def test_the_subsets_tool(datasets, tmp_path, monkeypatch):
    root = shutil.copytree(datasets, tmp_path / "data", ignore=shutil.ignore_patterns("small"))
    monkeypatch.setenv("FASTREID_DATASETS", str(root))
    completes(start(["--fold", "1"], program=[sys.executable, ROOT / "tools/make_subsets.py"]))
    assert {crop.identity for crop in Entry("small/market").read("train")} == {"2", "7"}
    assert {crop.identity for crop in Entry("small/cuhk03").read("train")} == {"2", "5", "8"}
    assert sizes("small/viper") == [(12, 6), (6, 6), (6, 6)]
    assert sizes("small/prid") == [(8, 4), (4, 4), (8, 8)]


def test_the_seven_unseen_sets_as_one_share_no_identity():
    members = ("VIPeR", "PRID2011", "GRID", "iLIDS", "CUHK01", "CUHK02", "SenseReID")
    for split in ("query", "gallery"):
        pooled, parts = Entry("SevenUnseen").read(split), [Entry(m).read(split) for m in members]
        assert len(pooled) == sum(map(len, parts))
        people = [len({crop.identity for crop in crops} - {None}) for crops in (pooled, *parts)]
        assert people[0] == sum(people[1:])
    assert "0" in {crop.identity for crop in Entry("SenseReID").read("query")}


def test_the_layouts_of_krcs_instructions_and_sysus_subset(datasets, tmp_path, monkeypatch):
    shutil.copytree(datasets / "MSMT17_V1", tmp_path / "MSMT17")
    sysu = shutil.copytree(
        datasets / "cuhksysu4reid", tmp_path / "cuhk-sysu/CUHK-SYSU/cuhksysu4reid"
    )
    for person, removed in ((0, 2), (1, 3)):
        for file in sorted(sysu.glob(f"train/{person}_*"))[:removed]:
            file.unlink()
    monkeypatch.setenv("FASTREID_DATASETS", str(tmp_path))
    assert sizes("MSMT17") == [(48, 8), (8, 4), (16, 4)]
    assert sizes("CUHKSYSU") == [(43, 8), (8, 4), (16, 4)]
    assert sizes("CUHKSYSUSubset") == [(40, 7), (8, 4), (16, 4)]


def test_every_missing_set_is_named_at_once(datasets, tmp_path, monkeypatch):
    for name in ("Market-1501-v15.09.15", "VIPeR"):
        (tmp_path / name).symlink_to(datasets / name)
    monkeypatch.setenv("FASTREID_DATASETS", str(tmp_path))
    keys = {"DATASETS.TESTS": ["VIPeR", "GRID", "my/test"]}
    first, *lines, _ = refusal("configs/KRC/four_sets.yml", tmp_path / "run", keys).splitlines()
    missing = ["CUHKSYSUSubset", "MSMT17", "CUHK03", "GRID", "my/test"]
    assert first == "5 data sets are not installed."
    assert [line.split(":")[0].strip() for line in lines] == missing
    assert all(str(tmp_path) in line for line in lines)

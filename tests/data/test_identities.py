from types import SimpleNamespace

import pytest

from reidbridge import DATASET_REGISTRY, UserError
from reidbridge.data.readers.catalog import Entry
from reidbridge.data.readers.identities import plain
from reidbridge.registry import entries

FORMS = ["names", "person folders", "manifest"]


def write(root, form, **splits):
    """Market-style files of these people; the split `all` is data without splits."""
    rows = ["path,identity,split"]
    for split, people in splits.items():
        split = "" if split == "all" else split
        for shot, person in enumerate(people):
            identity = "-1" if person < 0 else f"{person:04}"
            folder = root / split / (identity if form == "person folders" else "")
            folder.mkdir(parents=True, exist_ok=True)
            (file := folder / f"{identity}_c1_{shot}.jpg").touch()
            rows.append(f"{file},{identity},{split}")
    (root / "m.csv").write_text("\n".join(rows))
    return Entry(str(root / "m.csv" if form == "manifest" else root))


def people(entry, split):
    return [crop.identity and int(crop.identity) for crop in entry.read(split)]


@pytest.mark.parametrize("form", FORMS)
def test_markets_junk_and_distractors_in_every_form(tmp_path, form):
    entry = write(tmp_path / "split", form, query=[1, 2], gallery=[-1, 0, 1, 2])
    assert people(entry, "gallery") == [None, 1, 2]
    entry = write(tmp_path / "whole", form, all=[-1, 0, 1, 2])
    assert people(entry, "train") == [None, 1, 2]
    assert [crop.identity for crop in entry.read("train", labelled=False)] == [None] * 4


@pytest.mark.parametrize("form", FORMS[1:])
def test_a_folder_or_a_row_makes_zero_a_person(tmp_path, form):
    entry = write(tmp_path, form, train=[-1, 0, 1], query=[0, 2], gallery=[0, 2])
    assert (people(entry, "train"), people(entry, "gallery")) == ([0, 1], [0, 2])


@pytest.mark.parametrize(
    ("splits", "split"),
    [
        ({"all": [0, 1, 2]}, "train"),
        ({"train": [0, 1], "query": [2], "gallery": [2]}, "train"),
        ({"train": [0, 1], "query": [0, 2], "gallery": [0, 2]}, "train"),
        ({"query": [0, 2], "gallery": [0, 2]}, "query"),
    ],
)
def test_names_numbered_from_zero_are_refused_but_not_as_targets(tmp_path, splits, split):
    entry = write(tmp_path, "names", **splits)
    with pytest.raises(UserError, match="1 images of identity 0"):
        entry.read(split)
    assert len(entry.read(split, labelled=False)) == len(next(iter(splits.values())))


@pytest.mark.parametrize(
    "splits", [{"all": [0, 0, 0, 0, 1, 2]}, {"train": [0, 1, 2], "query": [3], "gallery": [0, 3]}]
)
def test_evident_distractors_among_training_images_are_nobody(tmp_path, splits):
    assert set(people(write(tmp_path, "names", **splits), "train")) == {None, 1, 2}


def test_junk_and_distractors_as_people_type_them(tmp_path):
    names = ["-1", "-1.0", "\u22121", "Junk", "distractors", "-10", "0"]
    for at in range(len(names)):
        (tmp_path / f"{at}.jpg").touch()
    rows = "".join(f"{at}.jpg,{name}\n" for at, name in enumerate(names))
    (tmp_path / "m.csv").write_text(f"path,identity\n{rows}", "utf-8")
    assert people(Entry(str(tmp_path / "m.csv")), "train") == [None, -10, 0]


def test_a_fastreid_data_set_says_who_is_nobody(monkeypatch):
    rows = [("a.jpg", identity, 0) for identity in (-1, 0, 1)]
    train = [(path, f"theirs_{identity}", camera) for path, identity, camera in rows]
    dataset = SimpleNamespace(train=train, gallery=rows, dataset_name="theirs", _junk_pids=[0, -1])
    monkeypatch.setitem(entries(DATASET_REGISTRY), "Theirs", lambda root: dataset)
    assert people(Entry("Theirs"), "gallery") == [None, 1]
    assert [crop.identity for crop in Entry("Theirs").read("train")] == [None, "theirs_1"]
    assert len(Entry("Theirs").read("train", labelled=False)) == 3


def test_which_spellings_are_alike():
    groups = [["Ann Lee", "ann  lee", "AnnLee."], ["1", "1.0"], ["1000", "1,000"], ["01"], ["1.5"]]
    found = [{plain(name) for name in group} for group in groups]
    assert [len(names) for names in found] == [1] * len(groups)
    assert len(set.union(*found)) == len(groups)

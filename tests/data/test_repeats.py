"""Links, repeated rows, overlapping entries and runs' own folders add no images."""

import shutil

import pytest

from reidbridge import UserError
from reidbridge.data.images import find_images
from reidbridge.data.readers.catalog import Entry
from reidbridge.data.training_set import read_training, read_training_entries
from support import succeeds


@pytest.fixture
def people(site):
    """Eight folders of six images, beside the site's other splits."""
    for file in (site / "bounding_box_train").iterdir():
        (folder := site / "people" / file.name[:4]).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / file.name[5:])
    return site / "people"


def read(data, labelled=True):
    return read_training(Entry(str(data)), labelled)


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    ("link", "to"),
    [
        ("up", ".."),
        ("0001/up", "../.."),
        ("0001/here", "."),
        ("0", "0002"),
        ("0001/other", "../0002"),
        ("latest.jpg", "0002/c1_00.jpg"),
    ],
)
def test_a_link_adds_nothing(people, link, to, labelled):
    before = read(people, labelled)
    (people / link).symlink_to(to)
    assert read(people, labelled) == before


def test_links_to_images_elsewhere_are_followed_once(people, tmp_path):
    (tmp_path / "links/bob").mkdir(parents=True)
    for name in ("ann", "ann again"):
        (tmp_path / "links" / name).symlink_to(people / "0001")
    for name in ("a.jpg", "b.jpg"):
        (tmp_path / "links/bob" / name).symlink_to(people / "0002/c1_00.jpg")
    assert sorted(crop.identity for crop in read(tmp_path / "links")) == ["ann"] * 6 + ["bob"]


def test_a_split_may_be_a_link(people, tmp_path):
    shutil.move(people, tmp_path / "data/everybody")
    (tmp_path / "data/train").symlink_to("everybody")
    assert len(read(tmp_path / "data")) == 48


def test_a_hard_link_counts_once_and_a_copy_twice(people):
    file = people / "0001/c1_00.jpg"
    file.with_name("link.jpg").hardlink_to(file)
    shutil.copy(file, people / "0002/copy.jpg")
    assert len(read(people)) == 49
    (people / "0003/link.jpg").hardlink_to(file)
    with pytest.raises(UserError, match=r"two identities: .*'0001'.*'0003'"):
        read(people)
    assert len(read(people, labelled=False)) == 49


def test_a_repeated_row_counts_once(people):
    rows = [
        f"{folder}{p}/c1_00.jpg,{p}" for folder in ("", "", "0003/../") for p in ("0001", "0002")
    ]
    (people / "m.csv").write_text("\n".join(["path,identity", *rows]))
    assert len(read(people / "m.csv")) == 2


@pytest.mark.parametrize(("other", "shared"), [("./people", 48), ("people/0001", 6), ("copy", 48)])
def test_entries_that_overlap_are_refused(people, monkeypatch, other, shared):
    monkeypatch.chdir(people.parent)
    shutil.copytree("people", "copy")
    with pytest.raises(UserError, match=f"people and {other} hold {shared} of the same images"):
        read_training_entries(["people", other], labelled=False)


def test_entries_may_share_an_equal_frame_but_not_a_file(people, site):
    names, file = [str(people), str(site / "query")], people / "0001/c1_00.jpg"
    shutil.copy(file, site / "query/0077_c1_00.jpg")
    assert [len(crops) for crops in read_training_entries(names, labelled=True)] == [48, 9]
    (site / "query/0077_c1_01.jpg").symlink_to(file)
    with pytest.raises(UserError, match="hold 1 of the same images"):
        read_training_entries(names, labelled=True)


@pytest.mark.parametrize("place", ["logs/earlier", "."])
def test_a_run_is_no_part_of_the_data_around_it(people, krc_run, tmp_path, place):
    before = read(people)
    shutil.copytree(krc_run / "exemplars", people / place / "exemplars")
    assert find_images(people / place / "exemplars")
    assert read(people) == before
    assert "Wrote 48 " in succeeds("embed", krc_run, people, "-o", tmp_path / "all.npz")


def test_a_users_own_folder_called_exemplars_is_read(people):
    (people / "0001").rename(people / "exemplars")
    assert len(read(people)) == 48

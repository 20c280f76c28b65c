"""Tracks in manifests and in trees, and which of them are held out."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from reidbridge import UserError
from reidbridge.data.crops import Crop
from reidbridge.data.holding_out import held_out_tracks
from reidbridge.data.pool import Pool
from reidbridge.data.readers.catalog import Entry
from support import succeeds


def plant(root, names):
    for number, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 8), (number, 0, 0)).save(root / name)
    return root


def pool_of(*entries):
    return Pool.of([Entry(str(entry)).read("train", labelled=False) for entry in entries])


def listing(tmp_path, header, rows, separator=","):
    plant(tmp_path, [f"{number}.png" for number in range(len(rows))])
    lines = [f"path,{header}", *(f"{number}.png,{row}" for number, row in enumerate(rows))]
    (tmp_path / "crops.csv").write_text("\n".join(lines).replace(",", separator))
    return tmp_path / "crops.csv"


ROWS = ["door,a,1,5", "door,a,1,9", "door,a,2,9", "door,b,1,9", "yard,a,1,9", "yard,a,,9"]


@pytest.mark.parametrize(
    ("header", "rows", "separator"),
    [
        ("camera,clip,track,frame", ROWS, ","),
        ("Camera,Video,Track ID,Frame No.", ROWS, ";"),
        ("camera,clip,track_id,frame_idx", ["door,a,1.0,5.0", *ROWS[1:-1], "yard,a,-1,9"], "\t"),
    ],
)
def test_tracks_and_frames_count_within_a_camera_and_clip(tmp_path, header, rows, separator):
    tracks = pool_of(listing(tmp_path, header, rows, separator)).tracks
    assert tracks.numbers.tolist() == [0, 0, 1, 2, 3, -1]
    assert np.argwhere(tracks.together().toarray()).tolist() == [[0, 1], [1, 0]]


def test_two_entries_share_no_track_and_check_counts_them(tmp_path):
    manifest = listing(tmp_path, "camera,clip,track,frame", ROWS)
    assert pool_of(manifest, manifest).tracks.count == 8
    assert "4 tracks, of which 2 share a frame" in succeeds("check", manifest)


def test_a_frame_that_is_no_number_is_refused_with_its_line(tmp_path):
    manifest = listing(tmp_path, "identity,track,frame", ["ann,1,5", "bo,2,00:01:07"])
    with pytest.raises(UserError, match="line 3: the frame '00:01:07'"):
        pool_of(manifest)
    assert len(Entry(str(manifest)).read("train")) == 2


@pytest.mark.parametrize(
    ("tops", "inner", "cameras"),
    [
        (["cam1", "cam2"], "{}", 2),
        (["door", "yard"], "{}", 2),
        (["door", "yard"], "track_{}", 2),
        (["1", "2"], "id{}", 2),
        (["camera_1/2026-01-05", "camera_1/2026-01-06"], "{}", 1),
        (["video1", "video2"], "{}", 1),
        (["cam1"], "{}", 1),
        (["door"], "track{}", 1),
    ],
)
def test_a_tree_of_tracks_is_not_people_and_has_its_cameras(tmp_path, tops, inner, cameras):
    places = itertools.product(tops, range(4), range(2))
    tree = plant(tmp_path / "tree", [f"{top}/{inner.format(n)}/{at}.png" for top, n, at in places])
    pool = pool_of(tree)
    assert pool.cameras.max() + 1 == cameras
    assert pool.tracks.numbers.tolist() == np.repeat(range(4 * len(tops)), 2).tolist()
    assert not pool.tracks.together().nnz
    with pytest.raises(UserError, match="not people"):
        Entry(str(tree)).read("train")


@pytest.mark.parametrize(
    "form", ["{person:04}/{n}.png", "{person}/{n}/a.png", "person{person}/track{n}/a.png"]
)
def test_people_in_folders_are_not_read_as_cameras_or_tracks(tmp_path, form):
    names = [form.format(person=person, n=n) for person in range(1, 6) for n in range(3)]
    pool = pool_of(plant(tmp_path / "tree", names))
    assert (pool.tracks, pool.cameras.any()) == (None, False)


def test_a_name_gives_its_frame_only_if_it_says_so(tmp_path):
    names = ["cam1/1/frame_7.png", "cam1/2/frame7.png", "cam1/3/7.png", "cam2/1/frame7.png"]
    together = pool_of(plant(tmp_path / "tree", names)).tracks.together()
    assert np.argwhere(together.toarray()).tolist() == [[0, 1], [1, 0]]


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 30)), min_size=1, max_size=80))
def test_whole_tracks_are_held_out_and_most_are_left(walks):
    crops = [
        Crop("", track=str(track), frame=start + step)
        for track, (length, start) in enumerate(walks)
        for step in range(length)
    ]
    pool = Pool.of([crops])
    numbers = pool.tracks.numbers
    held = np.isin(numbers, held_out_tracks(pool, 0.1))
    assert set(numbers[held]).isdisjoint(numbers[~held])
    assert 3 * len(set(numbers[held])) <= len(walks)
    if sum(length > 1 for length, _ in walks) >= 9:
        assert len(set(numbers[held])) == max(3, round(0.1 * len(walks)))
    assert not held_out_tracks(pool, 0)

"""Which boxes become crops, and the account of the others."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from footage.scenes import CROPS, WALKERS, crop, cuts, draw, film, listed, table, walk
from reidbridge.footage.boxes import Box
from reidbridge.footage.choosing import _covered
from support import succeeds


def cropped(rows, frames=40):
    film("door.mp4", draw(rows, frames))
    Path("door.txt").write_text(table(rows))
    output = succeeds(*crop())
    counts = re.findall(r"(\d+) ([a-z- ]+)", output.partition("leaves out:")[2])
    left_out = {reason: int(count) for count, reason in counts}
    assert sum(left_out.values()) + len(cuts()) == len(rows)
    return left_out


@pytest.mark.parametrize(
    ("reason", "rows"),
    [
        ("tiny", walk(4, 20, 190, 4, size=(16, 30))),
        ("tiny", walk(4, 20, 190, 4, size=(10, 40))),
        ("clipped", walk(4, 20, 200, 4)),
        ("clipped", [(frame, 4, -4, 100 + 2 * frame, 16, 40) for frame in range(1, 41)]),
        ("never moving", [(frame, 4, 99 + frame % 3, 190, 16, 40) for frame in range(1, 41)]),
    ],
)
def test_a_poor_track_is_left_out_and_counted(reason, rows):
    assert cropped(WALKERS + rows) == {"near-identical": 105, reason: 40}
    assert cuts() == CROPS
    own = [row["flaw"] for row in listed(flawed=True) if row["track"] == "4"]
    assert own == [reason] * 8 * (reason != "tiny")


def test_a_wide_animal_is_cropped_in_its_own_shape():
    cropped(walk(1, 20, 10, 6, size=(44, 18)))
    assert {Image.open(Path("site", row["path"])).size for row in listed()} == {(44, 18)}


def test_people_are_not_cropped_while_they_cross():
    # They meet in frame 17, when a crop is due. In frames 16 and 18 each is half covered.
    assert cropped(walk(1, 20, 10, 4) + walk(2, 148, 10, -4))["overlapped"] == 6
    assert cuts() == {(track, frame) for track in "12" for frame in (1, 9, 19, 27, 35)}


def test_a_person_who_stops_gives_no_more_crops():
    cropped(walk(1, 20, 10, 4, range(1, 10)) + walk(1, 52, 10, 0, range(10, 41)))
    assert cuts() == {("1", 1), ("1", 9)}


def test_crops_share_frames():
    cropped(walk(1, 20, 10, 4) + walk(2, 20, 70, 3))
    assert cuts() == {(track, frame) for track in "12" for frame in (1, 9, 17, 25, 33)}


@pytest.mark.parametrize(
    ("later", "names"),
    [
        (walk(1, 250, 150, 4, range(11, 15)), {"1_1", "1_2"}),  # at once, and elsewhere
        (walk(1, 60, 10, 4, range(42, 46)), {"1_1", "1_2"}),  # in the same place, much later
        (walk(1, 136, 10, 4, range(30, 34)), {"1"}),  # from behind a pillar
    ],
)
def test_a_number_used_again_is_another_track(later, names):
    cropped(walk(1, 20, 10, 4, range(1, 11)) + later, frames=45)
    assert {track for track, _ in cuts()} == names


def test_a_low_frame_rate_breaks_no_track():
    cropped(walk(1, 10, 10, 48, range(1, 7)), frames=6)
    assert cuts() == {("1", frame) for frame in range(1, 7)}


@given(st.lists(st.tuples(*[st.integers(0, 8)] * 4), max_size=6))
def test_cover_is_what_counting_pixels_gives(places):
    boxes = [
        Box(1, track, x, y, x + w, y + h, 0, 1, 1, "", "", 1)
        for track, (x, y, w, h) in enumerate(places)
    ]
    pixels = [{(x + i, y + j) for i in range(w) for j in range(h)} for x, y, w, h in places]
    covered = _covered(boxes)
    for track, own in enumerate(pixels):
        others = pixels[:track] + pixels[track + 1 :]
        assert covered.get(track, 0) == max((len(own & other) for other in others), default=0)

"""Every tracker's form gives the same crops, and tracks that do not fit are refused."""

import shutil
from pathlib import Path

import pytest

from footage.scenes import (
    WALKERS,
    assert_shows_the_walkers,
    crop,
    cuts,
    draw,
    film,
    listed,
    table,
    walk,
    write_labels,
)
from support import refuses, succeeds

CLEAN = table(WALKERS)
BY_TRACK = sorted(WALKERS, key=lambda row: row[1])
OTHER = walk(4, 20, 190, 4)
LATE = 41, 1, 180, 10, 16, 40
DOUBLED = [(frame, track, *(2 * n for n in box)) for frame, track, *box in WALKERS]
CORNERS = [(frame, track, x, y, x + w, y + h) for frame, track, x, y, w, h in WALKERS]
HEADER = "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n"
CENTRES = [(frame, track, x + w / 2, y + h / 2, w, h) for frame, track, x, y, w, h in WALKERS]
TWO_CAMERAS = table(((1 + (t == 4), t, f, *box) for f, t, *box in WALKERS + OTHER), ",-1,-1")
SAVED = {
    "one prediction far outside": CLEAN + table([(9, 4, 900, 20, 16, 40)]),
    "named corners": "frame_number,tracker_id,x_min,y_min,x_max,y_max\n" + table(CORNERS, ""),
    "named centres": "frame,id,cx,cy,w,h\n" + table(CENTRES, ""),
    "centres under x and y": "frame,id,x,y,w,h\n" + table(CENTRES, ""),
    "centres": table(CENTRES),
    "class words": "frame,id,x,y,w,h,label\n" + table(WALKERS, ",Person") + table(OTHER, ",car"),
    "empty ids": HEADER + CLEAN + table((frame, "", *box) for frame, _, *box in OTHER),
    "VisDrone": table(WALKERS, ",1,2,0,1") + table(OTHER, ",1,4,0,0"),
    "occluded in CVAT": table(WALKERS, ",1,1,1.0") + table(OTHER, ",1,1,0.0"),
    "AI City": table(((7, t, f, *box) for f, t, *box in WALKERS), ",-1,-1").replace(",", " "),
    "results": CLEAN,
    "six columns": table(WALKERS, ""),
    "MOT15": table(BY_TRACK, ",1,4,-7.3,0"),
    "gt": table(BY_TRACK, ",1,1,0.9") + table(OTHER, ",1,3,1"),
    "gt with ignored boxes": table(BY_TRACK, ",1,1,1") + table(OTHER, ",0,1,1"),
    "gt with hidden people": table(BY_TRACK, ",1,1,1") + table(OTHER, ",1,1,0.2"),
    "BoxMOT": table(WALKERS, ",0.8,0,0") + table(OTHER, ",0.8,1,1"),
    "BoxMOT, sure of each box": table(WALKERS, ",1,0,0"),
    "untracked boxes": CLEAN + table((frame, -1, *box) for frame, _, *box in WALKERS),
    "from frame 0": table((frame - 1, *rest) for frame, *rest in WALKERS),
    "savetxt": table((f"{cell:.18e}" for cell in row) for row in WALKERS).replace(",", " "),
    "appended": HEADER + CLEAN + HEADER + CLEAN,
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "PowerShell": CLEAN.encode("utf-16"),
    "spreadsheet": "Entrée 3\n\n" + (HEADER + CLEAN).replace(",", ";").replace(".", ",") + ";;;\n",
    "named columns": ",Class,Track ID,Frame,x,y,w,h,Note\n"
    + table(((7, int(t == 4), t, f, *box) for f, t, *box in WALKERS + OTHER), ",seen"),
    "tabs": CLEAN.replace(",", "\t"),
    "quoted": CLEAN.replace("0.9", '"0,9"'),
    "typed": "# door\n" + CLEAN.replace(",", ", ").replace("\n", ",\n\n"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_table_as_it_is_saved(content):
    Path("door.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    succeeds(*crop())
    assert_shows_the_walkers()


def test_a_person_marked_as_hidden_is_not_in_the_index_either():
    Path("door.txt").write_text(SAVED["occluded in CVAT"])
    succeeds(*crop())
    assert {row["track"] for row in listed("site", flawed=True)} == {"1", "2", "3"}


def test_options_say_what_a_table_does_not():
    Path("door.txt").write_text(TWO_CAMERAS)
    succeeds(*crop(camera="c001"))
    Path("door.txt").write_text(table(CORNERS, ",0.9,17,0") + table(OTHER, ",0.9,0,0"))
    succeeds(*crop(site="horses"), "--boxes", "corners", "--class", 17)
    for site in ("site", "horses"):
        assert_shows_the_walkers(site)


def test_long_ids_stay_apart():
    Path("door.txt").write_text(table((f, 10**19 + t, *box) for f, t, *box in WALKERS))
    succeeds(*crop())
    assert {track for track, _ in cuts()} == {str(10**19 + track) for track in (1, 2, 3)}


def test_deepstreams_folder():
    Path("kitti").mkdir()
    for frame, track, *edges in CORNERS:
        with Path(f"kitti/00_000_{frame - 1:06}.txt").open("a") as file:
            print("Person", track, 0.0, 0, 0.0, *edges, *[0.0] * 7, 0.8, file=file)
    succeeds(*crop(tracks="kitti"))
    assert_shows_the_walkers()


def test_of_two_videos_with_one_name_the_pictures_say_which():
    runners = sorted(walk(1, 10, 10, 7) + walk(2, 10, 70, 7) + walk(3, 10, 130, 7))
    write_labels("labels", [(f, t, 300 - x, y + 45, w, h) for f, t, x, y, w, h in runners])
    write_labels("labels", WALKERS, name="door-2_{}")
    succeeds(*crop(tracks="labels"))
    assert_shows_the_walkers(margin=5)


def test_a_folder_of_results_gives_this_videos():
    Path("yard.txt").write_text(table(OTHER))
    succeeds(*crop(tracks="."))
    assert_shows_the_walkers()


def test_cvats_list_says_which_class_is_people():
    Path("export/gt").mkdir(parents=True)
    Path("export/gt/gt.txt").write_text(table(OTHER, ",1,1,1.0") + table(WALKERS, ",1,2,1.0"))
    Path("export/gt/labels.txt").write_text("car\nPerson\n")
    assert "40 of another class" in succeeds(*crop(tracks="export"))
    assert_shows_the_walkers()


def test_another_class_is_cropped_only_once_it_is_named():
    Path("door.txt").write_text(table(WALKERS, ",0.8,1,0"))
    assert "has no people, only the classes 1" in refuses(*crop())
    Path("labels.txt").write_text("forklift\nperson\n")
    succeeds(*crop())
    assert_shows_the_walkers()


@pytest.mark.parametrize("form", ["0 {} {track}", "0 {} 0.87 {track}"])
def test_ultralytics_labels_are_cut_as_ultralytics_cuts(form):
    write_labels("run/labels", WALKERS, form="0 {}")
    write_labels("run/labels", WALKERS, form="0 {} 0.87")
    for _ in range(2):
        write_labels("run/labels", WALKERS, form=form)
    write_labels("run/labels", OTHER, form="2 {} {track}")
    write_labels("run/labels", OTHER, name="door_2_{}")
    output = succeeds(*crop(tracks="run"))
    assert (
        "240 without a track, 120 listed twice, 105 near-identical, 40 of another class" in output
    )
    assert_shows_the_walkers(margin=5)
    shutil.copy("door.mp4", "copy.mp4")
    assert "already lists" in succeeds(*crop("copy.mp4", "run"))


def test_labels_that_do_not_fit():
    write_labels("yard", WALKERS, name="yard_{}")
    assert "no tracks for door, only for yard" in refuses(*crop(tracks="yard"))
    assert "give their whole folder" in refuses(*crop(tracks="yard/yard_1.txt"))
    write_labels("predict", WALKERS, form="0 {} 0.87")
    assert "120 without a track" in refuses(*crop(tracks="predict"))
    write_labels("masks", WALKERS[:1], form="0 {} 0.5 0.5 0.2 0.2 {track}")
    assert "door_1.txt, line 1: not 'class xc yc w h" in refuses(*crop(tracks="masks"))
    write_labels("long", [*WALKERS, LATE])
    assert "door_41.txt, line 1: a box in frame 41" in refuses(*crop(tracks="long"))
    assert not Path("site/crops.csv").exists()


REFUSED = {
    "line 121: a box in frame 41, but door.mp4 ends with frame 40": CLEAN + table([LATE]),
    "line 2: a box of 32×80 at 560,140 lies outside the upright 320×240": table(DOUBLED),
    "line 2: the boxes seem to be two corners": table(CORNERS),
    "line 121: track 1 is elsewhere in this frame on line 1": CLEAN + table(walk(1, 20, 190, 4)),
    "listed under two tracks": CLEAN + table((f, t + 3, *box) for f, t, *box in WALKERS),
    "line 121: 3 numbers, not 10 as above": CLEAN + "41,1,18",
    "line 121: '41,1,nan": CLEAN + table([(41, 1, "nan", 1, 1, 1)]),
    "line 1: '1,ann": table([(1, "ann", 1, 1, 1, 1)]) + CLEAN,
    "line 1: 0.04 and 1 are not a frame and a track": table([(0.04, *WALKERS[0][1:])]),
    "line 1: the header has frame, id, cx, y, w, h, but no left": "frame,id,cx,y,w,h\n" + CLEAN,
    "holds the cameras 1, 2": TWO_CAMERAS,
    "line 1: 13 numbers": table(WALKERS, ",5,5,5,5,0.9,0,0"),
    "line 1: longer than the limit of 10,000": "[" + "1," * 9000,
    "line 2001: more than the limit of 2,000": table((1, n, n / 9, 9, 16, 40) for n in range(2001)),
    "holds no boxes": HEADER,
    "120 tiny": table((f, t, 0.5, t / 9, 0.05, 0.1) for f, t, *_ in WALKERS),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_table_that_does_not_fit(message):
    Path("door.txt").write_text(REFUSED[message])
    assert message in refuses(*crop())
    assert not Path("site/crops.csv").exists()
    assert not list(Path().rglob("*.jpg"))


def test_boxes_that_hold_only_the_ground_are_another_videos():
    runners = sorted(walk(1, 10, 10, 7) + walk(2, 10, 70, 7) + walk(3, 10, 130, 7))
    Path("door.txt").write_text(table(runners))
    film("yard.mp4", draw(OTHER))
    assert ": the track moves on, but in yard.mp4 nothing" in refuses(*crop("yard.mp4"))
    film("yard.mp4", draw(runners))
    assert "Added 24 crops" in succeeds(*crop("yard.mp4"))

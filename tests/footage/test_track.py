"""From raw video to a site: with a detector of coloured blocks, and with the real one."""

import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from matplotlib import cbook
from PIL import Image

from crowd import table
from footage.scenes import COLOURS, WALKERS, draw, film, listed, walk
from reidbridge.footage import tracking
from support import invoke, refuses, snapshot, succeeds


class Blocks:
    batch_size, sure_score, seen, stops_after = 4, 0.6, 0, None

    def __init__(self, *_):
        pass

    def __call__(self, frames):
        if Blocks.seen == Blocks.stops_after:
            raise KeyboardInterrupt
        Blocks.seen += len(frames)
        return [[*self.boxes(frame.astype(np.int16))] for frame in frames]

    def boxes(self, frame):
        for colour in COLOURS.values():
            inside = (np.abs(frame - colour) < 50).all(2)
            if inside.sum() > 100:
                (x,), (y,) = inside.any(0).nonzero(), inside.any(1).nonzero()
                yield [int(x[0]), int(y[0]), int(x[-1]) + 1, int(y[-1]) + 1, 0.9]


@pytest.fixture
def blocks(monkeypatch):
    monkeypatch.setattr(tracking, "Detector", Blocks)
    monkeypatch.setattr(Blocks, "seen", 0)


def contents(site):
    files = snapshot(Path(site)).items()
    return {file.relative_to(site): content for file, content in files if file.suffix != ".lock"}


def test_video_becomes_tracks_crops_and_people(blocks, guide):
    film("yard.mp4", draw(WALKERS, ground=(90, 90, 90)))
    words = ["track", "door.mp4", "yard.mp4", "-o", "site", "--start", "2027-01-31 08:00"]
    succeeds(*words)
    assert Blocks.seen == 40  # five of each second's ten frames
    rows = np.loadtxt(next(Path("site/tracks").glob("door-*.txt")), delimiter=",")
    truth = {(frame, top): left for frame, _, left, top, *_ in WALKERS}
    assert len(rows) >= 3 * 19 and len({*rows[:, 1]}) == 3
    assert all(abs(truth[frame, round(top, -1)] - left) <= 2 for frame, _, left, top, *_ in rows)
    assert "3 people" in succeeds("link", guide, "site")
    assert {row["end"] for row in table("site/people.csv")} == {"2027-01-31T08:00:03.800"}
    assert succeeds(*words).count("already lists") == 2
    assert Blocks.seen == 40

    succeeds(
        "forget", "site", "--like", f"site/{listed()[0]['path']}", "--guesses", "none", "--yes"
    )
    left = np.loadtxt(next(Path("site/tracks").glob("door-*.txt")), delimiter=",")
    assert left.tolist() == rows[rows[:, 1] != rows[:, 1].min()].tolist()


def test_frames_without_change_are_skipped_and_a_seated_person_stays(blocks):
    film("seated.mp4", draw(walk(1, 100, 100, 0)))
    succeeds("track", "seated.mp4", "-o", "site")
    assert Blocks.seen == 1
    assert {(row["flaw"], row["last_frame"]) for row in listed(flawed=True)} == {
        ("never moving", "39")
    }


def test_nobody_is_no_error_and_a_damaged_video_holds_up_no_other(blocks, guide):
    film("empty.mp4", draw([]))
    assert "Nobody" in succeeds("track", "empty.mp4", "-o", "site")
    assert "0 people" in succeeds("link", guide, "site")
    Path("half.mp4").write_bytes(Path("door.mp4").read_bytes()[:9000])
    assert "half.mp4 cannot be decoded" in refuses("track", "half.mp4", "door.mp4", "-o", "site")
    assert {row["camera"] for row in listed()} == {"door"}


def test_it_goes_on_after_a_kill_to_the_same_site(blocks, monkeypatch):
    succeeds("track", "door.mp4", "-o", "unbroken")
    monkeypatch.setattr(Blocks, "stops_after", 32)
    assert invoke("track", "door.mp4", "-o", "site")[0] == 130
    with next(Path("site/tracks").glob("*.log")).open("a") as log:
        log.write("[25, [[1.0, 2")
    monkeypatch.setattr(Blocks, "stops_after", None)
    succeeds("track", "door.mp4", "-o", "site")
    assert Blocks.seen == 40
    assert contents("site") == contents("unbroken")


@pytest.mark.slow
def test_ten_times_the_video_takes_no_more_memory(blocks):
    def peak(times):
        film(f"{times}.mp4", [*draw(WALKERS)] * times)
        tracemalloc.start()
        succeeds("track", f"{times}.mp4", "-o", f"site{times}")
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(2)
    assert peak(10) < 1.1 * peak(1)


@pytest.mark.slow
def test_the_real_detector_follows_a_person_and_knows_its_classes():
    with cbook.get_sample_data("grace_hopper.jpg") as file:
        portrait = np.asarray(Image.open(file).resize((112, 132)))
    frames = draw([], frames=8)
    for number, frame in enumerate(frames):
        frame[60:192, 40 + 5 * number :][:, :112] = portrait
    film("portrait.mp4", frames)
    shutil.copy("portrait.mp4", "copy.mp4")
    assert "of 1 tracks" in succeeds("track", "portrait.mp4", "-o", "site")
    for row in listed(flawed=True):
        middle = (int(row["left"]) + int(row["right"])) / 2
        assert abs(middle - (96 + 5 * (int(row["frame"]) - 1))) < 10
    assert "Did you mean zebra?" in refuses("track", "copy.mp4", "-o", "other", "--class", "zebras")
    assert "Cannot load the detector" in refuses(
        "track", "copy.mp4", "-o", "other", "--detector", "."
    )

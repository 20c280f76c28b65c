"""Drawn footage: each person is a block of one colour, so a crop shows whom and where it cut."""

import csv
from pathlib import Path

import av
import numpy as np
from PIL import Image

WIDTH, HEIGHT, FRAMES = 320, 240, 40
COLOURS = {1: (220, 40, 40), 2: (40, 200, 40), 3: (40, 40, 220), 4: (220, 220, 40)}
GROUND = (110, 110, 110)


def walk(track, left, top, pace, frames=range(1, FRAMES + 1), size=(16, 40)):
    """Rows of frame, track, left, top, width and height."""
    return [(frame, track, left + pace * (frame - frames[0]), top, *size) for frame in frames]


WALKERS = sorted(walk(1, 20, 10, 4) + walk(2, 280, 70, -4) + walk(3, 40, 130, 4))
# At 4 pixels a frame, two widths take 8 frames.
CROPS = {(str(track), frame) for track in (1, 2, 3) for frame in (1, 9, 17, 25, 33)}


def draw(rows, frames=FRAMES, ground=GROUND):
    pictures = np.full((frames, HEIGHT, WIDTH, 3), ground, np.uint8)
    for frame, track, left, top, width, height in rows:
        pictures[frame - 1, top : top + height, max(left, 0) : left + width] = COLOURS[track]
    return pictures


def film(path, pictures, codec="mpeg4", **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as video:
        stream = video.add_stream(codec, 10, options)
        stream.height, stream.width, _ = pictures[0].shape
        stream.bit_rate, stream.thread_count = 4_000_000, 1
        for picture in pictures:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(picture))))
        video.mux(stream.encode())
    return path


def table(rows, rest=",0.9,-1,-1,-1"):
    return "".join(",".join(map(str, row)) + rest + "\n" for row in rows)


def write_labels(folder, rows, name="door_{}", form="0 {} {track}"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for frame, track, left, top, width, height in rows:
        centre = (left + width / 2) / WIDTH, (top + height / 2) / HEIGHT
        box = " ".join(f"{share:g}" for share in (*centre, width / WIDTH, height / HEIGHT))
        with Path(folder, f"{name.format(frame)}.txt").open("a") as file:
            print(form.format(box, track=track), file=file)


def crop(recording="door.mp4", tracks="door.txt", site="site", camera=None):
    named = [] if camera is None else [f"--camera={camera}"]
    return ["crop", str(recording), "--tracks", str(tracks), "-o", str(site), *named]


def listed(site="site", flawed=False):
    """The rows that training takes, or all."""
    with Path(site, "crops.csv").open(newline="", encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if flawed or not row["flaw"]]


def cuts(site="site"):
    found = [(row["track"], int(row["frame"])) for row in listed(site)]
    assert len(found) == len(set(found))
    return set(found)


def assert_shows_the_walkers(site="site", margin=0):
    """A frame too early or late would leave a quarter of a crop as ground."""
    assert cuts(site) == CROPS
    for row in (row for row in listed(site, flawed=True) if row["track"] in "123"):
        pixels = np.asarray(Image.open(Path(site, row["path"])), int)
        assert pixels.shape == (40 + 2 * margin, 16 + 2 * margin, 3)
        person = pixels[margin + 2 : -margin - 2, margin + 2 : -margin - 2]
        assert np.abs(person.mean(axis=0) - COLOURS[int(row["track"])]).max() < 25

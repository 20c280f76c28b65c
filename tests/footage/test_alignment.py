"""The pictures decide how the tracks are read."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from footage.scenes import COLOURS, HEIGHT, WIDTH, crop, draw, film, listed, table, walk
from support import refuses, succeeds

LENGTH = 200
# Three lanes, each walked four times, over a patterned ground.
WALKS = sorted(
    row
    for lap in range(4)
    for track in (1, 2, 3)
    for row in walk(track, 20, 60 * track - 50, 3 + track, range(31 + 35 * lap, 61 + 35 * lap))
)
GROUND = np.random.default_rng(0).integers(80, 140, (HEIGHT // 8, WIDTH // 8, 1))
PICTURES = draw(WALKS, LENGTH, GROUND.repeat(8, 0).repeat(8, 1))


@pytest.fixture(scope="module")
def hall(tmp_path_factory):
    return film(tmp_path_factory.mktemp("hall") / "hall.mp4", PICTURES)


def cropped(recording, rows, *options):
    Path("t.txt").write_text(table(rows))
    output = succeeds(*crop(recording, "t.txt"), *options)
    assert len(listed()) > 40
    for row in listed():
        pixels = np.asarray(Image.open(Path("site", row["path"])), int)[2:-2, 2:-2]
        assert np.abs(pixels.mean(0) - COLOURS[int(row["track"][0])]).max() < 25
    return output


@pytest.mark.parametrize("centres", [False, True])
@pytest.mark.parametrize("late", [-25, -3, -1, 0, 3, 10, 25])
def test_a_shift_of_frames_or_boxes_is_corrected_and_named(hall, late, centres):
    rows = [
        (f + late, t, x + centres * w / 2, y + centres * h / 2, w, h) for f, t, x, y, w, h in WALKS
    ]
    output = cropped(hall, rows)
    assert (f"{abs(late)} frame(s)" in output, "centre" in output) == (bool(late), centres)


def test_a_detectors_jitter_is_no_shift(hall):
    jitter = np.random.default_rng(1).uniform(-1.4, 1.4, (len(WALKS), 2))
    rows = [
        (f, t, x + a, y + b, w, h) for (f, t, x, y, w, h), (a, b) in zip(WALKS, jitter, strict=True)
    ]
    assert "pictures show" not in cropped(hall, rows)


def test_what_no_shift_mends_is_refused_with_the_option_that_does(hall):
    strided = [(frame // 2, *rest) for frame, *rest in WALKS if frame % 2 == 0]
    numbered_on = [(frame + 500, *rest) for frame, *rest in WALKS]
    lost_frames = [(frame + 6 * (frame > 100), *rest) for frame, *rest in WALKS]
    for rows in (strided, numbered_on, lost_frames):
        Path("t.txt").write_text(table(rows))
        assert "--stride N or --offset N" in refuses(*crop(hall, "t.txt"))
    assert not list(Path().rglob("*.jpg"))
    cropped(hall, strided, "--stride", 2)
    Path("site").rename("strided")
    cropped(hall, numbered_on, "--offset", -500)


def test_frames_numbered_as_their_files():
    Path("job").mkdir()
    for number, picture in enumerate(PICTURES, 1001):
        Image.fromarray(picture).save(f"job/{number:06}.bmp")
    cropped("job", [(frame + 1000, *rest) for frame, *rest in WALKS])

import os

import numpy as np
import pytest
from PIL import Image

from reidbridge.data.images import MAX_PIXELS, DamagedImage, load_image
from support import IDM, refusal, train

GREY = np.tile(np.array([0, 60, 200, 255], np.uint8), (6, 1))
COLOUR = np.dstack([GREY, GREY[:, ::-1], GREY // 2])


def rotated_by_exif(path):
    exif = Image.Exif()
    exif[0x0112] = 6  # "turn a quarter clockwise to show"
    Image.fromarray(np.rot90(COLOUR)).save(path, "PNG", exif=exif)


def deep(pixels):
    return lambda path: Image.fromarray(pixels).save(path, "TIFF")


FORMS = {
    "grey": (lambda path: Image.fromarray(GREY).save(path, "PNG"), GREY[..., None]),
    "16-bit": (
        lambda path: Image.fromarray(GREY.astype(np.uint16) * 257).save(path, "PNG"),
        GREY[..., None],
    ),
    "32-bit": (deep(GREY.astype(np.int32)), GREY[..., None]),
    "16 bits in 32": (deep(GREY.astype(np.int32) * 257), GREY[..., None]),
    "floats to 1": (deep(np.float32(GREY) / 254 - 0.002), GREY[..., None]),
    "floats to 255": (deep(np.float32(GREY)), GREY[..., None]),
    "palette": (lambda path: Image.fromarray(COLOUR).quantize(4).save(path, "PNG"), COLOUR),
    "rgba": (lambda path: Image.fromarray(COLOUR).convert("RGBA").save(path, "PNG"), COLOUR),
    "transparent": (lambda path: Image.new("RGBA", (4, 6)).save(path, "PNG"), 255),
    "cmyk": (
        lambda path: Image.fromarray(COLOUR).convert("CMYK").save(path, "JPEG", quality=100),
        COLOUR,
    ),
    "exif": (rotated_by_exif, COLOUR),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_the_picture_a_viewer_shows(tmp_path, form):
    write, expected = FORMS[form]
    write(tmp_path / "crop.jpg")
    pixels = np.asarray(load_image(tmp_path / "crop.jpg")).astype(int)
    assert pixels.shape == (6, 4, 3)
    assert np.abs(pixels - expected).max() <= 2


@pytest.mark.parametrize(
    "pixels", [np.float32([[-1, 1]]), np.float32([[0, np.nan]]), np.int32([[0, 2**30]])]
)
def test_pixels_of_an_unknown_range_are_damage(tmp_path, pixels):
    deep(pixels)(tmp_path / "crop.tif")
    with pytest.raises(DamagedImage, match=r"crop.tif: .* no known black and white"):
        load_image(tmp_path / "crop.tif")


def test_damaged_training_images_are_named_counted_and_left_out(site, tmp_path):
    cut, empty, huge, pipe = sorted((site / "bounding_box_train").iterdir())[:4]
    cut.write_bytes(cut.read_bytes()[:-400])
    empty.write_bytes(b"")
    Image.new("1", (8001, MAX_PIXELS // 8000)).save(huge, "PNG")
    pipe.unlink()
    os.mkfifo(pipe)
    log = (train(IDM, tmp_path / "run", {"DATASETS.TARGETS": site}) / "log.txt").read_text()
    assert "4 damaged images left out" in log
    assert all(file.name in log for file in (cut, empty, huge, pipe))
    assert "limit of 64,000,000" in log
    assert "44 training images" in log


def test_a_damaged_test_image_is_refused(site, tmp_path):
    file = next((site / "bounding_box_test").iterdir())
    file.write_bytes(file.read_bytes()[:-400])
    assert file.name in refusal(IDM, tmp_path / "run", {"DATASETS.TESTS": site})

"""What Embedder makes of pictures as trackers and decoders hand them over."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence

from reidbridge import Embedder, UserError
from support import refuses, saved

FRAMES = np.random.default_rng(0).integers(256, size=(5, 24, 12, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def embed(idm_run):
    return Embedder(idm_run, device="cpu", batch_size=3)


def pages(folder):
    first, *rest = map(Image.fromarray, FRAMES)
    first.save(folder / "track.tif", save_all=True, append_images=rest)
    with Image.open(folder / "track.tif") as track:
        yield from ImageSequence.Iterator(track)


def one_buffer(_):
    buffer = np.full((24, 12, 4), 255, np.uint8)  # Pillow shares the memory of four channels
    for frame in FRAMES:
        buffer[..., :3] = frame
        yield buffer


def one_tensor(_):
    buffer = torch.empty(24, 12, 3, dtype=torch.uint8)
    return (buffer.copy_(torch.from_numpy(frame)) for frame in FRAMES)


def one_file(folder):
    for frame in FRAMES:
        Image.fromarray(frame).save(folder / "frame.png")
        yield folder / "frame.png"


@pytest.mark.parametrize("frames", [pages, one_buffer, one_tensor, one_file])
def test_an_iterator_may_refill_what_it_yields(embed, tmp_path, frames):
    expected = embed(FRAMES)
    assert len(np.unique(expected, axis=0)) == len(FRAMES)
    assert np.array_equal(embed(frames(tmp_path)), expected)


def test_floats_from_0_to_1_are_not_black(embed):
    grey = FRAMES[0, ..., 0]
    assert np.array_equal(embed(Image.fromarray(np.float32(grey) / 255)), embed(grey))


@pytest.mark.parametrize(
    "crop", [FRAMES[0, :, 12:], FRAMES[0, :0, :, 0], torch.zeros(0, 9, 3), Image.new("F", (0, 40))]
)
def test_an_empty_box_is_refused_by_its_index(embed, crop):
    with pytest.raises(UserError, match="index 4 is empty") as refusal:
        embed([*FRAMES[:4], crop])
    assert "BGR" not in str(refusal.value)


@pytest.mark.parametrize("factor", [1e12, 0], ids=["overflowing", "dead"])
def test_a_diverged_model_gives_no_rows(idm_run, site, tmp_path, factor):
    checkpoint = saved(idm_run)
    for name, value in checkpoint["model"].items():
        if value.ndim == 4 if factor else name.startswith("heads.bottleneck"):
            value.mul_(factor if value.is_floating_point() and "pixel" not in name else 1)
    torch.save(checkpoint, tmp_path / "model.pth")
    output = tmp_path / "rows.npz"
    assert "has diverged" in refuses("embed", tmp_path / "model.pth", site, "-o", output)
    assert not output.exists()

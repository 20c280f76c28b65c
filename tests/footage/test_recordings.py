"""Videos and folders of frames give the picture that the tracker saw."""

import shutil
import struct
import wave
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from footage.scenes import WALKERS, assert_shows_the_walkers, crop, draw, film, listed, write_labels
from reidbridge.footage import recordings
from support import refuses, succeeds

PICTURES = draw(WALKERS)


def write_frames(folder, name="{}.bmp", first=1):
    Path(folder).mkdir(parents=True)
    for number, picture in enumerate(PICTURES, first):
        Image.fromarray(picture).save(Path(folder, name.format(number)))


def test_frames_stored_out_of_order_count_as_shown():
    film("door.mkv", PICTURES, "libx264", preset="ultrafast", bf="2")
    succeeds(*crop("door.mkv"))
    assert_shows_the_walkers()


@pytest.mark.parametrize(
    ("turns", "matrix"), [(1, (0, 1, -1, 0)), (2, (-1, 0, 0, -1)), (3, (0, -1, 1, 0))]
)
def test_a_phones_video_is_turned_upright(turns, matrix):
    """The first matrix is that of a phone held upright: turn a quarter clockwise to show."""
    content = bytearray(Path(film("door.mp4", np.rot90(PICTURES, turns, (1, 2)))).read_bytes())
    a, b, c, d = (entry << 16 for entry in matrix)
    struct.pack_into(">5i", content, content.rindex(b"tkhd") + 44, a, b, 0, c, d)
    Path("door.mp4").write_bytes(content)
    succeeds(*crop())
    assert_shows_the_walkers()


def test_a_turn_that_is_marked_inside_h264_is_ignored_as_opencv_does():
    film("plain.h264", PICTURES, "libx264", preset="ultrafast")
    with av.open("plain.h264") as plain, Path("door.h264").open("wb") as marked:
        marking = "h264_metadata=display_orientation=insert:rotate=90"
        marker = av.BitStreamFilterContext(marking, plain.streams[0])
        for packet in plain.demux():
            marked.writelines(map(bytes, marker.filter(packet if packet.size else None)))
    with av.open("door.h264") as video:
        assert next(video.decode()).rotation == 90
    succeeds(*crop("door.h264"))
    assert_shows_the_walkers()


def test_a_video_that_ends_within_a_frame_is_refused_with_any_number_of_threads():
    with (
        av.open("door.mp4") as whole,
        av.open("fast.mp4", "w", options={"movflags": "faststart"}) as fast,
    ):
        stream = fast.add_stream_from_template(whole.streams[0])
        for packet in filter(lambda packet: packet.size, whole.demux()):
            packet.stream = stream
            fast.mux(packet)
    Path("cut.mp4").write_bytes(Path("fast.mp4").read_bytes()[:-20])
    assert "damaged or missing" in refuses(*crop("cut.mp4"))


def test_a_stream_that_changes_its_size_is_held_to_the_first():
    halves = PICTURES[:20], PICTURES[20:].repeat(2, axis=1).repeat(2, axis=2)
    parts = [
        Path(film("part.h264", half, "libx264", preset="ultrafast")).read_bytes() for half in halves
    ]
    Path("door.h264").write_bytes(b"".join(parts))
    succeeds(*crop("door.h264"))
    assert_shows_the_walkers()


def test_frames_count_by_their_numbers():
    write_frames("frames", "frame{}.BMP", first=0)
    for clutter in ("._frame1.BMP", "Thumbs.db"):
        Path("frames", clutter).write_text("clutter")
    succeeds(*crop("frames"))
    assert_shows_the_walkers()
    for name in ("frame{}", "door_{}"):  # tracked as images, and as the video that they came from
        shift = name == "frame{}"
        write_labels(name, [(frame - shift, *rest) for frame, *rest in WALKERS], name)
        succeeds(*crop("frames", name, f"site{shift}"))
        assert_shows_the_walkers(f"site{shift}", margin=5)


def test_a_motchallenge_sequence_is_given_whole():
    write_frames("MOT17-02/img1", "{:06}.bmp")
    Path("MOT17-02/gt").mkdir()
    shutil.copy("door.txt", "MOT17-02/gt/gt.txt")
    succeeds(*crop("MOT17-02", "MOT17-02"))
    assert_shows_the_walkers()
    assert listed()[0]["camera"] == "MOT17-02"
    assert "already lists" in succeeds(*crop("MOT17-02/img1", "MOT17-02/gt/gt.txt"))


def test_frames_that_would_give_wrong_crops():
    write_frames("frames")
    Path("frames/9.bmp").rename("background.bmp")
    assert "skip or repeat after 8" in refuses(*crop("frames"))
    Path("frames/9.bmp").write_bytes(b"BM")
    assert "frames/9.bmp" in refuses(*crop("frames"))
    Image.new("RGB", (64, 48)).save("frames/9.bmp")
    assert "9.bmp is 64×48, but the first frame is 320×240" in refuses(*crop("frames"))
    shutil.copy("background.bmp", "frames")
    assert "background.bmp has no number" in refuses(*crop("frames"))
    assert not list(Path().rglob("*.jpg"))


def test_what_is_not_a_whole_video(monkeypatch):
    Path("cut.mp4").write_bytes(Path("door.mp4").read_bytes()[:3000])
    assert "cut.mp4 cannot be decoded as a video" in refuses(*crop("cut.mp4"))
    with wave.open("sound.wav", "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(800))
    assert "holds no video" in refuses(*crop("sound.wav"))
    assert "holds no frames" in refuses(*crop("."))
    assert "no such file" in refuses(*crop("yard.mp4"))
    assert "no such file" in refuses(*crop(tracks="yard.txt"))
    assert "--tracks" in refuses(*crop("door.mp4", "door.mp4"))
    monkeypatch.setattr(recordings, "MAX_PIXELS", 1000)
    assert "the limit of 1,000" in refuses(*crop())
    assert not Path("site").exists()

"""Videos and folders of frames, decoded one frame at a time."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import av
import av.filter
import numpy as np
from tqdm import tqdm

from reidbridge.data.images import MAX_PIXELS, SUFFIXES, is_clutter, load_image
from reidbridge.errors import UserError

_WITHOUT_TURNS = "h264_metadata=display_orientation=remove"

progress = partial(tqdm, disable=None, leave=False, delay=1)


class DamagedRecording(UserError):
    """A video or a folder of frames that cannot be read."""


class Frame(NamedTuple):
    pixels: Callable[[], np.ndarray]  # upright RGB, [height, width, 3]; most are never asked for
    seconds: float | None  # since the first frame; a folder of frames has no times


class Recording(ABC):
    """Frames of one size, counted from 1."""

    path: Path
    name: str
    files: Sequence[str]
    width: int
    height: int
    length: int  # in frames, as far as is known beforehand
    rate = 5.0  # frames a second; so few that `track` looks at every frame of a folder

    @abstractmethod
    def frames(self) -> Iterator[Frame]: ...

    def fingerprint(self) -> str:
        """Of the bytes, so that a copy under any name has the same one."""
        digest = hashlib.sha256()
        with progress(desc="Reading", unit="B", unit_scale=True) as bar:
            for name in self.files:
                with Path(name).open("rb") as file:
                    while block := file.read(2**20):
                        digest.update(block)
                        bar.update(len(block))
        return digest.hexdigest()


def open_recording(path: Path) -> Recording:
    if path.is_dir():
        return FrameFolder(path / "img1" if (path / "img1").is_dir() else path)
    if not path.is_file():
        raise DamagedRecording(
            f"{path}: no such file or folder. Give a video, or a folder of frames."
        )
    return Video(path)


class Video(Recording):
    """Turned upright and held to its first size, as trackers get it from OpenCV."""

    def __init__(self, path: Path) -> None:
        self.path, self.name, self.files = path, path.stem, [str(path)]
        first = next(self.frames(), None)
        if first is None:
            raise DamagedRecording(f"{path} holds no frames. Give a video, or a folder of frames.")
        self.height, self.width, _ = first.pixels().shape

    def frames(self) -> Iterator[Frame]:
        decoded = 0
        try:
            for decoded, frame in enumerate(self._decode(), start=1):
                if decoded == 1:
                    upright, shown, seconds = _Upright(frame), frame.time, 0.0
                else:  # a camera's clock may be missing or start again
                    gap = 0 if None in (frame.time, shown) else frame.time - shown
                    shown, seconds = frame.time, seconds + (gap if gap > 0 else 1 / self.rate)
                yield Frame(partial(upright, frame), seconds)
        except av.FFmpegError as error:
            place = f"after frame {decoded:,}" if decoded else "as a video"
            raise DamagedRecording(
                f"{self.path} cannot be decoded {place}: {error.strerror}.\n"
                "Give a whole copy of the file, or a folder of its frames."
            ) from error

    def _decode(self) -> Iterator[av.VideoFrame]:
        local = {"protocol_whitelist": "file"}  # a playlist may name addresses
        with av.open(
            str(self.path.absolute()), container_options=local, metadata_errors="replace"
        ) as container:
            if not container.streams.video:
                raise DamagedRecording(
                    f"{self.path} holds no video. Give one, or a folder of frames."
                )
            stream = container.streams.video[0]
            if stream.codec_context is None:
                raise DamagedRecording(f"{self.path} has an unknown codec. Convert it to H.264.")
            if stream.width * stream.height > MAX_PIXELS:
                raise DamagedRecording(
                    f"{self.path} has more pixels a frame than the limit of {MAX_PIXELS:,}.\n"
                    "Scale it down, and track that copy."
                )
            self.rate = float(stream.average_rate or stream.guessed_rate or Recording.rate)
            self.length = stream.frames or round((container.duration or 0) / 1e6 * self.rate)
            stream.thread_type, stripping = "AUTO", None
            if stream.codec_context.name == "h264":  # OpenCV ignores a turn that is marked in it
                stripping = av.BitStreamFilterContext(_WITHOUT_TURNS, stream)
            for packet in container.demux(stream):
                if packet.is_corrupt:  # of which a decoder with several threads would not tell
                    raise av.InvalidDataError(0, "a part of it is damaged or missing")
                for each in stripping.filter(packet) if stripping and packet.size else [packet]:
                    yield from stream.decode(each)


class _Upright:
    """A filter graph reuses its buffers; one allocated for each frame would fragment the heap."""

    def __init__(self, first: av.VideoFrame) -> None:
        self.quarter_turns = 0 if first.rotation % 90 else first.rotation // 90
        self.graph = graph = av.filter.Graph()
        graph.link_nodes(
            graph.add_buffer(None, first.width, first.height, first.format, time_base=Fraction(1)),
            graph.add("scale", f"{first.width}:{first.height}:flags=bilinear"),
            graph.add("format", "rgb24"),
            graph.add("buffersink"),
        ).configure()

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        self.graph.vpush(frame)
        return np.rot90(self.graph.vpull().to_ndarray(), self.quarter_turns)


class FrameFolder(Recording):
    """Images in the order of their names, with 9 before 10."""

    def __init__(self, path: Path) -> None:
        whole = path.resolve()
        self.path, self.name = path, whole.parent.name if whole.name == "img1" else whole.name
        self.files = sorted(
            (
                str(file)
                for file in path.iterdir()
                if file.suffix.lower() in SUFFIXES and not is_clutter(file.name) and file.is_file()
            ),
            key=_by_numbers,
        )
        if not self.files:
            raise DamagedRecording(
                f"{path} holds no frames. Give one video, or the folder of its frames."
            )
        self.width, self.height = load_image(self.files[0]).size
        self.length = len(self.files)

    def frames(self) -> Iterator[Frame]:
        return (Frame(partial(self._pixels, file), None) for file in self.files)

    def first_number(self) -> int:
        """Refuses a gap: a tracker that counted frames may or may not have seen the missing one."""
        names = (re.fullmatch(r"(.*?)(\d+)", Path(file).stem) for file in self.files)
        numbered = [(name[1], int(name[2])) for name in names if name]
        steps = [
            (later - number, number)
            for (prefix, number), (next_prefix, later) in pairwise(numbered)
            if prefix == next_prefix
        ]
        odd = [number for step, number in steps if step != 1]
        if 0 < len(odd) < len(steps) / 2:
            raise DamagedRecording(
                f"{self.path}: the frames' numbers skip or repeat after {odd[0]}, so it is unclear "
                "which frames the tracks mean.\nPut back what was tracked, or number them anew."
            )
        if 0 < len(self.files) - len(numbered) < len(numbered):
            stray = next(file for file in self.files if not Path(file).stem[-1].isdigit())
            raise DamagedRecording(
                f"{stray} has no number, unlike the frames beside it. Move it away."
            )
        return numbered[0][1] if numbered and not odd else 1

    def _pixels(self, file: str) -> np.ndarray:
        image = load_image(file)
        if image.size != (self.width, self.height):
            raise DamagedRecording(
                f"{file} is {image.width}×{image.height}, but the first frame is "
                f"{self.width}×{self.height}.\nKeep the frames of one recording in a folder."
            )
        return np.asarray(image)


def _by_numbers(name: str) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name))]

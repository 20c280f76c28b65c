"""One pass through a recording, which writes the chosen crops."""

import io
import itertools
from operator import attrgetter
from pathlib import Path

import numpy as np
from PIL import Image

from reidbridge.errors import UserError
from reidbridge.footage.choosing import Choice, Cut
from reidbridge.footage.recordings import progress
from reidbridge.footage.tracks import SAME_RECORDING

_NOISE = 10  # of 255: what a pixel varies by in an unchanged scene
_LEAST_CHANGED = 0.1  # the share of a box's pixels that change when a person walks out of it
_ENOUGH_TO_TELL = 20  # boxes
_MOST_EMPTY = 1 / 3  # of them
_REMEMBERED_TRACKS = 256


def file_name(cut: Cut) -> str:
    return f"track{cut.track}-frame{cut.frame:06}.jpg"


def write_crops(choice: Choice, folder: Path) -> None:
    """Decodes as far as the last tracked frame, to see that the recording has it."""
    recording, last = choice.tracks.recording, choice.tracks.last_frame
    by_frame = itertools.groupby(choice, attrgetter("frame"))
    wanted, cuts = next(by_frame)
    witness, number = _Witness(), 0
    frames = itertools.islice(recording.frames(), last)
    for number, frame in enumerate(progress(frames, "Cropping", last, unit=" frames"), 1):
        if number == wanted:
            pixels = frame()
            for cut in cuts:
                (folder / file_name(cut)).write_bytes(_jpeg(_inside(cut, pixels)))
                witness.see(cut, pixels)
            wanted, cuts = next(by_frame, (0, cuts))
    if beyond := choice.tracks.first_after(number):
        raise UserError(
            f"{beyond.place}: a box in frame {beyond.frame:,}, but {recording.path} ends with "
            f"frame {number:,}.\n{SAME_RECORDING}"
        )
    if witness.compared >= _ENOUGH_TO_TELL and witness.empty > _MOST_EMPTY * witness.compared:
        raise UserError(
            f"{witness.first_empty}: the track moves on, but in {recording.path} nothing leaves "
            f"its box. So it is with {witness.empty:,} of {witness.compared:,} boxes.\n"
            f"{SAME_RECORDING}"
        )


def _jpeg(pixels: np.ndarray) -> bytes:
    content = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(pixels)).save(content, "JPEG", quality=95, subsampling=0)
    return content.getvalue()


class _Witness:
    """Notices boxes that hold only background, as those of another video, size or stride do.

    By a track's next crop the person has left the last one's box, so its pixels must have changed.
    """

    def __init__(self) -> None:
        self.compared = self.empty = 0
        self.first_empty = ""
        self._latest: dict[str, tuple[Cut, np.ndarray]] = {}

    def see(self, cut: Cut, pixels: np.ndarray) -> None:
        if cut.track in self._latest:
            earlier, before = self._latest.pop(cut.track)
            changed = np.abs(self._sample(earlier, pixels) - before).max(axis=2) > _NOISE
            self.compared += 1
            if np.count_nonzero(changed) < _LEAST_CHANGED * changed.size:
                self.empty += 1
                self.first_empty = self.first_empty or earlier.place
        self._latest[cut.track] = cut, self._sample(cut, pixels)
        if len(self._latest) > _REMEMBERED_TRACKS:
            del self._latest[next(iter(self._latest))]

    @staticmethod
    def _sample(cut: Cut, pixels: np.ndarray) -> np.ndarray:
        step = max((cut.bottom - cut.top) // 16, 1)
        return _inside(cut, pixels)[::step, ::step].astype(np.int16)


def _inside(cut: Cut, pixels: np.ndarray) -> np.ndarray:
    return pixels[cut.top : cut.bottom, cut.left : cut.right]

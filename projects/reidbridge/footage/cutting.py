"""One pass through a recording, which writes the chosen crops."""

import io
import itertools
import re
from operator import attrgetter
from pathlib import Path

import numpy as np
from PIL import Image

from reidbridge.errors import UserError
from reidbridge.footage.alignment import REACH, WINDOW, Alignment, Correction
from reidbridge.footage.choosing import Choice
from reidbridge.footage.recordings import progress
from reidbridge.footage.tracks import SAME_RECORDING

FILE_NAME = re.compile(r"track(?P<track>\w+)-frame(?P<frame>\d+)\.jpg")


def write_crops(choice: Choice, folder: Path, corrected: bool = False) -> Correction:
    """Returns how the pictures say that the tracks must be read, if not as they were.

    It decodes as far as the last tracked frame, to see that the recording has it.
    """
    tracks, recording = choice.tracks, choice.tracks.recording
    alignment = Alignment(tracks, [] if corrected else tracks.busy_windows(WINDOW))
    by_frame = itertools.groupby(choice, attrgetter("frame"))
    wanted, cuts = next(by_frame)
    last, number = max(tracks.last_frame, *alignment.wanted, 0), 0
    frames = itertools.islice(recording.frames(), last)
    for number, frame in enumerate(progress(frames, "Cropping", last, unit=" frames"), 1):
        if number != wanted and number not in alignment.wanted:
            continue
        pixels = frame()
        alignment.see(number, pixels)
        if number == wanted:
            for cut in cuts:
                inside = pixels[cut.top : cut.bottom, cut.left : cut.right]
                (folder / f"track{cut.track}-frame{cut.frame:06}.jpg").write_bytes(_jpeg(inside))
            wanted, cuts = next(by_frame, (0, cuts))

    correction = Correction() if tracks.first_after(number + REACH) else alignment.correction()
    if not any(correction) and (beyond := tracks.first_after(number)):
        raise UserError(
            f"{beyond.place}: a box in frame {beyond.frame:,}, but {recording.path} ends with "
            f"frame {number:,}.\n{SAME_RECORDING}"
        )
    return correction


def _jpeg(pixels: np.ndarray) -> bytes:
    content = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(pixels)).save(content, "JPEG", quality=95, subsampling=0)
    return content.getvalue()

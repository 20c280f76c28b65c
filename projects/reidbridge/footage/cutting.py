"""One pass through a recording, which writes the chosen crops."""

import io
import itertools
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from reidbridge.errors import UserError
from reidbridge.footage.alignment import REACH, WINDOW, Alignment, Correction
from reidbridge.footage.choosing import Choice, Cut
from reidbridge.footage.recordings import progress
from reidbridge.footage.tracks import SAME_RECORDING


class Written(NamedTuple):
    correction: Correction  # how the pictures say that the tracks must be read
    seconds: dict[int, float]  # into the recording, of the frames in which a track begins or ends


def file_name(choice: Choice, cut: Cut) -> str:
    return f"track{choice.span(cut.track).name}-frame{cut.frame:06}.jpg"


def write_crops(choice: Choice, folder: Path, aligned: bool = False) -> Written:
    """It decodes as far as the last tracked frame, to see that the recording has it.

    Args:
        aligned: the tracks are known to fit the pictures.
    """
    tracks, recording = choice.tracks, choice.tracks.recording
    alignment = Alignment(tracks, [] if aligned else tracks.busy_windows(WINDOW))
    by_frame = itertools.groupby(choice, attrgetter("frame"))
    wanted, cuts = next(by_frame)
    last, number = max(tracks.last_frame, *alignment.wanted, 0), 0
    frames, ends, seconds = itertools.islice(recording.frames(), last), choice.ends(), {}
    for number, frame in enumerate(progress(frames, "Cropping", last, unit=" frames"), 1):
        if number in ends and frame.seconds is not None:
            seconds[number] = frame.seconds
        if number != wanted and number not in alignment.wanted:
            continue
        pixels = frame.pixels()
        alignment.see(number, pixels)
        if number == wanted:
            for cut in cuts:
                inside = pixels[cut.top : cut.bottom, cut.left : cut.right]
                (folder / file_name(choice, cut)).write_bytes(_jpeg(inside))
            wanted, cuts = next(by_frame, (0, cuts))

    correction = Correction() if tracks.first_after(number + REACH) else alignment.correction()
    if not any(correction) and (beyond := tracks.first_after(number)):
        raise UserError(
            f"{beyond.place}: a box in frame {beyond.frame:,}, but {recording.path} ends with "
            f"frame {number:,}.\n{SAME_RECORDING}"
        )
    return Written(correction, seconds)


def _jpeg(pixels: np.ndarray) -> bytes:
    content = io.BytesIO()
    Image.frombytes("RGB", pixels.shape[1::-1], pixels.tobytes()).save(
        content, "JPEG", quality=95, subsampling=0
    )
    return content.getvalue()

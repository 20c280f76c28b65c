"""From raw video to a site: detect, track, keep the tracks as MOT text, and crop.

Only detection is slow. Its log lets a later call go on, and is deleted once the tracks are written.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import numpy as np
import supervision
from filelock import FileLock
from trackers import ByteTrackTracker

from reidbridge.data.crops import digest_of
from reidbridge.files import atomic_write
from reidbridge.footage.choosing import NoCrops
from reidbridge.footage.detecting import Boxes, Detector, detect, detections, stride_of
from reidbridge.footage.manifest import TRACKED, append, lock_of
from reidbridge.footage.site import Clip
from reidbridge.footage.track_files import BoxTable

# A track that breaks can be linked again, and one that passes to someone else cannot be mended.
_LOST_FOR = 12  # thirtieths of a second, after which a track ends
_LEAST_OVERLAP, _SAME_OBJECT = 0.25, 0.5  # of a box with its prediction, and with another box


def track_recording(clip: Clip, detector: Callable[[], Detector], settings: object) -> str:
    """Returns what was done, in words.

    Args:
        detector: loads it once, which a recording that is done does not need.
        settings: all that decides its boxes. Other settings make other tracks.
    """
    folder = clip.manifest.parent / TRACKED
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / f".{clip.key}.lock"):
        if earlier := clip.earlier_row():
            return clip.already(earlier)
        keys = f"-{clip.key}-{digest_of(ascii(settings).encode())[:6]}"
        name = f"{clip.name.removesuffix(f'-{clip.key}')}{keys}.txt"
        tracks, log = next(folder.glob(f"*{keys}.txt"), folder / name), folder / f".{keys}.log"
        if not tracks.exists():
            detect(clip.recording, detector(), log)
            rate = clip.recording.rate / stride_of(clip.recording)
            with atomic_write(tracks) as file:
                file.writelines(mot_lines(detections(log), rate, detector().sure_score))
        log.unlink(missing_ok=True)
        if tracks.stat().st_size:
            with suppress(NoCrops):
                return clip.add(BoxTable(tracks, clip.reading), aligned=True)
        with FileLock(lock_of(clip.manifest)):
            append(clip.manifest, [])
        return f"Nobody of a usable size was found in {clip.footage}."


def mot_lines(
    looks: Iterable[tuple[int, Boxes]], rate: float, sure_score: float
) -> Iterator[bytes]:
    """ByteTrack's tracks (Zhang et al., 2022), for `rate` looks a second."""
    tracker = ByteTrackTracker(
        lost_track_buffer=_LOST_FOR,
        frame_rate=rate,
        minimum_iou_threshold=_LEAST_OVERLAP,
        track_activation_threshold=sure_score,
        high_conf_det_threshold=sure_score,
    )
    for frame, boxes in looks:
        rows = np.array(boxes, float).reshape(-1, 5)
        found = supervision.Detections(rows[:, :4], confidence=rows[:, 4])
        found = tracker.update(found.with_nms(_SAME_OBJECT, class_agnostic=True))
        for (left, top, right, bottom), score, number in zip(
            found.xyxy, found.confidence, found.tracker_id, strict=True
        ):
            if number >= 0:
                box = f"{left:.1f},{top:.1f},{right - left:.1f},{bottom - top:.1f}"
                yield f"{frame},{number + 1},{box},{score:.3f},-1,-1,-1\n".encode()

"""Holding a reading of the tracks against the pictures.

Under the right reading, a box holds something that was not there a moment before and is gone a
moment later, and the track's later box holds the same thing. A sample of moving boxes is scored
that way for every nearby shift of the frames, and with each box's corner taken as its centre.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from reidbridge.errors import UserError
from reidbridge.footage.boxes import Box
from reidbridge.footage.tracks import SAME_RECORDING, TrackedBoxes

REACH = 30  # frames, in either direction
WINDOW, _PROBES_OF_A_WINDOW = 40, 24
_WINDOWS, _ENOUGH_GROUPS = (12, 24, 48), 40
_LONGEST_STEP = 24  # frames in which a box must move by most of its width
_ROWS, _COLUMNS = 8, 6  # of the pixels that are sampled in a box
_CLEAR_CHANGE = 40  # of 255
_EMPTY_BELOW, _MOST_EMPTY, _ENOUGH_TO_TELL = 0.1, 1 / 3, 20
_FEWEST_GROUPS, _STANDARD_ERRORS = 3, 3.0
_LEAST_GAIN = 0.03  # in the share of a box that holds its person


class Correction(NamedTuple):
    offset: int = 0  # frames to add to the tracks'
    centres: bool = False  # each box's left and top are its centre

    def __str__(self) -> str:
        way = "later" if self.offset > 0 else "earlier"
        moved = f"each box is {abs(self.offset)} frame(s) {way} than its number says"
        centred = "its x and y are its centre"
        return ", and ".join([moved] * bool(self.offset) + [centred] * self.centres)


class _Probe(NamedTuple):
    """A box, and the one in which its track has moved out of it."""

    group: tuple[int, str]  # its window and track, whose probes are not independent
    box: Box
    later: Box


class Alignment:
    """Collects pixels while the recording is decoded, from the frames in `wanted` alone.

    Args:
        windows: the first frames of those in which somebody moves, in order.
    """

    def __init__(self, tracks: TrackedBoxes, windows: Sequence[int]) -> None:
        self.tracks = tracks
        for count in _WINDOWS:  # a quiet scene needs more of them
            self.probes = [*_probes(tracks, windows[:: -(-len(windows) // count) or 1])]
            if len({probe.group for probe in self.probes}) >= _ENOUGH_GROUPS:
                break
        self._steps = np.array([each.later.frame - each.box.frame for each in self.probes], int)
        self._frames = np.array([each.box.frame for each in self.probes], int)
        self._spans = REACH + self._steps
        self.wanted = {
            frame
            for middle, span in zip(self._frames.tolist(), self._spans.tolist(), strict=True)
            for frame in range(middle - span, middle + span + 1)
        }
        self._points = _sample_points(self.probes, tracks)
        times = 2 * (REACH + _LONGEST_STEP) + 1
        self._pixels = np.zeros((len(self.probes), times, *self._points.shape[1:], 3), np.uint8)
        self._seen = np.zeros((len(self.probes), times), bool)

    def see(self, frame: int, pixels: np.ndarray) -> None:
        (near,) = np.nonzero(np.abs(frame - self._frames) <= self._spans)
        times = frame - self._frames[near] + REACH + _LONGEST_STEP
        self._pixels[near, times] = pixels.reshape(-1, 3).take(self._points[near], 0)
        self._seen[near, times] = True

    def correction(self) -> Correction:
        """The reading that is clearly better than the given one. Refuses if no reading fits."""
        if not self.probes:
            return Correction()
        filled, scores = self._scores()
        options = self.tracks.reading
        allowed = np.zeros(scores.shape[1:], bool)
        offsets = slice(None) if options.offset is None else slice(REACH, REACH + 1)
        allowed[offsets, : 1 + self.tracks.may_be_centres] = True
        groups = _group_means(scores, [probe.group for probe in self.probes])

        given = (REACH, 0)
        best = _best(groups, allowed, given)
        # Annotations are often a frame off, which is let be unless it shows. More is a mistake.
        least_gain = _LEAST_GAIN / 2 if abs(best[0] - REACH) > 1 else _LEAST_GAIN
        nearer = (best[0] - int(np.sign(best[0] - REACH)), best[1])  # whose gains scatter less
        if not any(_clearly_better(groups, each, given, least_gain) for each in (best, nearer)):
            best = given
        self._check_filled(filled[:, best[0], best[1]])
        if best[0] in (0, 2 * REACH):
            raise self._refusal(f"they are shifted by {REACH} frames or more")
        for part in _ends(groups):
            other = _best(part, allowed, best)
            if abs(other[0] - best[0]) > 2 and _clearly_better(part, other, best, _LEAST_GAIN):
                shifts = " and ".join(f"{each[0] - REACH:+}" for each in (best, other))
                raise self._refusal(f"parts of it need different shifts, of {shifts} frames")
        return Correction(best[0] - REACH, bool(best[1]))

    def _scores(self) -> tuple[np.ndarray, np.ndarray]:
        """Two of [probes, shifts, corner or centre]. NaN where the recording lacks a frame.

        The first is the share of a box that something fills, and the second that less half the
        share in which the track's later box differs.
        """
        probes, steps = np.arange(len(self.probes))[:, None], self._steps[:, None]
        now = np.arange(2 * REACH + 1) + _LONGEST_STEP
        across = 1 - np.abs(2 * (np.arange(_COLUMNS) + 0.5) / _COLUMNS - 1)  # people are narrow
        weights = np.tile(across / across.sum() / _ROWS, _ROWS).astype(np.float32)
        here = self._pixels[probes, now, :, 0]

        def change(times: np.ndarray, box: int) -> np.ndarray:
            there = self._pixels[probes, times, :, box]
            red, green, blue = np.moveaxis(np.maximum(here, there) - np.minimum(here, there), -1, 0)
            return np.maximum(np.maximum(red, green), blue).clip(max=_CLEAR_CHANGE)

        filled = np.minimum(change(now - steps, 0), change(now + steps, 0)) @ weights
        scores = filled - change(now + steps, 1) @ weights / 2
        seen = self._seen[probes, now - steps] & self._seen[probes, now + steps]
        filled, scores = np.where(seen[..., None], [filled, scores], np.nan) / _CLEAR_CHANGE
        return filled, scores

    def _check_filled(self, filled: np.ndarray) -> None:
        empty, known = filled < _EMPTY_BELOW, np.isfinite(filled).sum()
        if known >= _ENOUGH_TO_TELL and empty.sum() > _MOST_EMPTY * known:
            raise UserError(
                f"{self.probes[empty.argmax()].box.place}: the track moves on, but in "
                f"{self.tracks.recording.path} nothing leaves its box. So it is with "
                f"{empty.sum():,} of {known:,} boxes.\n{SAME_RECORDING}"
            )

    def _refusal(self, cause: str) -> UserError:
        return UserError(
            f"The tracks do not keep time with {self.tracks.recording.path}: {cause}.\n"
            f"{SAME_RECORDING}"
        )


def _probes(tracks: TrackedBoxes, windows: Sequence[int]) -> Iterator[_Probe]:
    for first in windows:
        by_track = defaultdict(list)
        for box in tracks.between(first, first + WINDOW + _LONGEST_STEP):
            by_track[box.track].append(box)
        found = []
        for track, boxes in by_track.items():
            for at, box in enumerate(boxes):
                if box.frame >= first + WINDOW:
                    break
                near = (b for b in boxes[at + 1 :] if 0 < b.frame - box.frame <= _LONGEST_STEP)
                if later := next((b for b in near if b.shift_from(box) >= 0.8 * box.width), None):
                    found.append(_Probe((first, track), box, later))
        yield from found[:: -(-len(found) // _PROBES_OF_A_WINDOW) or 1]


def _sample_points(probes: list[_Probe], tracks: TrackedBoxes) -> np.ndarray:
    """[probes, corner or centre, box or later box, pixels] places in a frame, row by row."""
    edges = np.array([[probe.box[2:6], probe.later[2:6]] for probe in probes], float)
    left, top, right, bottom = edges.reshape(-1, 2, 4).transpose(2, 0, 1)[:, :, None, :, None]
    down, across = ((np.mgrid[:_ROWS, :_COLUMNS].T + 0.5) / (_ROWS, _COLUMNS)).T.reshape(2, -1)
    back = np.array([0, 0.5])[:, None, None]
    x, y = left + (right - left) * (across - back), top + (bottom - top) * (down - back)
    size = tracks.recording
    x, y = x.clip(0, size.width - 1).astype(int), y.clip(0, size.height - 1).astype(int)
    return y * size.width + x


def _group_means(scores: np.ndarray, groups: list[tuple[int, str]]) -> np.ma.MaskedArray:
    """In the order of time."""
    starts = np.cumsum([0, *(len(list(run)) for _, run in itertools.groupby(groups))])[:-1]
    sums, counts = (np.add.reduceat(x, starts) for x in (np.nan_to_num(scores), 1 * (scores > -9)))
    return np.ma.masked_array(sums / counts.clip(1), counts == 0)


def _best(
    groups: np.ma.MaskedArray, allowed: np.ndarray, given: tuple[int, int]
) -> tuple[int, int]:
    """Readings are compared with the given one on the groups that both can be scored on."""
    gains = groups - groups[:, given[0], given[1], None, None]
    enough = allowed & (gains.count(0) >= gains[:, given[0], given[1]].count() / 2)
    means = np.where(enough, gains.mean(0).filled(-np.inf), -np.inf)
    shift, centres = np.unravel_index(means.argmax(), means.shape)
    return (int(shift), int(centres)) if means.max() > 0 else given


def _clearly_better(
    groups: np.ma.MaskedArray, reading: tuple[int, int], other: tuple[int, int], least_gain: float
) -> bool:
    gains = (groups[:, reading[0], reading[1]] - groups[:, other[0], other[1]]).compressed()
    if len(gains) < _FEWEST_GROUPS:
        return False
    return gains.mean() > max(least_gain, _STANDARD_ERRORS * gains.std(ddof=1) / len(gains) ** 0.5)


def _ends(groups: np.ma.MaskedArray) -> Iterator[np.ma.MaskedArray]:
    """The first and last half and quarter, which differ if a decoder lost frames on the way."""
    for count in {len(groups) // 2, len(groups) // 4} - {0}:
        yield from (groups[:count], groups[-count:])

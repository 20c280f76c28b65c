"""The files that trackers write: tables, Ultralytics' labels, and DeepStream's KITTI files."""

import itertools
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from pathlib import Path

from reidbridge.data.crops import digest_of
from reidbridge.data.images import is_clutter
from reidbridge.errors import UserError, printable, some
from reidbridge.footage.boxes import UNKNOWN, Box, Reading
from reidbridge.footage.recordings import FrameFolder, Recording
from reidbridge.footage.rows import USUAL_COLUMNS, Header, rows_of
from reidbridge.tables import loose_rows

_KITTI_FOLDER = "Give the folder of DeepStream's kitti-track-output-dir."
_ROWS_TO_TELL = 1000  # from which a table without a header is recognised
_TURNED_BOX_COLUMNS = 13
_MOT = ("frame", "id", "left", "top", "width", "height", "confidence", "class", "visibility")
_AI_CITY = ("camera", "id", "frame", "left", "top", "width", "height")
_VISDRONE_CLASSES = ("ignored", "pedestrian", "people", "bicycle", "car", "van", "truck")
_CLASS_LISTS = ("labels.txt", "classes.txt")
_LABEL_NAME = re.compile(r"(.*)_(\d+)")
_KITTI_NAME = re.compile(r"\d\d_(\d{3})_(\d{6,})")


class TrackFiles(ABC):
    path: Path
    folder: Path
    may_be_centres = False  # its boxes could be read in another way
    counts_frames = True  # and does not name their files

    @abstractmethod
    def boxes(self) -> Iterator[Box]: ...

    def class_names(self, first: int) -> dict[int, str]:
        """From a list beside the tracks, as CVAT and YOLO's labelling tools write one."""
        for name in _CLASS_LISTS:
            if (path := self.folder / name).is_file() and path != self.path:
                rows = loose_rows(path, "List one class on each line.")
                return dict(enumerate((text for _, text, _ in rows), first))
        return {first: "person"}


class BoxTable(TrackFiles):
    """With a header, or in the columns of MOTChallenge, BoxMOT, VisDrone or AI City."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self.path, self.folder = path, path.parent
        first = [*itertools.islice(rows_of(path), _ROWS_TO_TELL)]
        rows = [numbers for _, _, numbers, _ in first]
        self._is_visdrone = not (first and first[0][3]) and _is_visdrone(rows)
        self.header = (first and first[0][3]) or _usual_header(rows, self._is_visdrone)
        self.form = reading.boxes or self.header.form
        self.may_be_centres = self.form == "sizes" and not reading.boxes

    def class_names(self, first: int) -> dict[int, str]:
        return (
            dict(enumerate(_VISDRONE_CLASSES)) if self._is_visdrone else super().class_names(first)
        )

    def boxes(self) -> Iterator[Box]:
        file, count = printable(str(self.path)), 0
        numeric, columns = self.header.numeric, self.header.columns
        named = [
            columns.get(name, -1) for name in ("id", "class", "camera", "confidence", "visibility")
        ]
        for line, cells, numbers, header in rows_of(self.path):
            if not header:
                count = count or len(numbers)
                _check_columns(numbers, count, f"{file}, line {line}")
                numbers = [numbers[at] for at in numeric]
            track, category, camera, confidence, visibility = [
                cells[at] if 0 <= at < len(cells) else "" for at in named
            ]
            frame, x, y, width, height = numbers
            if not 0 <= frame < 1e15 or frame % 1 or (not header and float(track) % 1):
                raise UserError(
                    f"{file}, line {line}: {frame:g} and {track} are not a frame and a track.\n"
                    f"Write the columns {USUAL_COLUMNS}. For Ultralytics' labels, give their "
                    "whole folder."
                )
            if self.form == "centres":
                x, y = x - width / 2, y - height / 2
            right, bottom = (width, height) if self.form == "corners" else (x + width, y + height)
            given = _class(category), _share(confidence), _share(visibility), camera.strip()
            yield Box(int(frame), _track(track), x, y, right, bottom, *given, file, line)


def _usual_header(rows: list[list[float]], is_visdrone: bool) -> Header:
    """A frame has each track once, so rows that repeat their first two numbers are AI City's."""
    names: Sequence[str] = _MOT
    if rows and all(len(row) == 9 and row[6] > 1 for row in rows):
        pairs, triples = ({tuple(row[:count]) for row in rows} for count in (2, 3))
        names = _AI_CITY if 2 * len(pairs) <= len(triples) else _MOT
    in_world = any(len(row) > 7 and (row[7] % 1 or row[9:10] not in ([], [-1])) for row in rows)
    if names is _MOT and in_world and not is_visdrone:  # MOT15 ends with a position
        names = _MOT[:7]
    return Header({name: at for at, name in enumerate(names)}, "sizes")


def _is_visdrone(rows: list[list[float]]) -> bool:
    """Its rows end with a flag, a class, and grades of truncation and occlusion."""
    ends = [row[6:] for row in rows]
    return any(end[1:2] > [0] for end in ends) and all(
        len(end) == 4 and end[0] in (0, 1) and end[1] in range(12) and {*end[2:]} <= {0, 1, 2}
        for end in ends
    )


def _check_columns(numbers: list[float], count: int, place: str) -> None:
    if len(numbers) < 6 or len(numbers) != count:
        expected = f"{count} as above" if count >= 6 else f"{USUAL_COLUMNS} and so on"
        raise UserError(
            f"{place}: {len(numbers)} numbers, not {expected}.\n"
            "Mend or remove the line. For Ultralytics' labels, give their whole folder."
        )
    if count == _TURNED_BOX_COLUMNS:
        raise UserError(
            f"{place}: 13 numbers, as BoxMOT writes for turned boxes.\n"
            "Track with a model that gives upright boxes."
        )


@lru_cache(4096)
def _track(cell: str) -> str:
    """A name that can stand in a file's. Empty for an untracked box."""
    if (cell := cell.strip()).lower() in ("", "nan", "none", "null", "na", "<na>"):
        return ""
    try:
        if (number := Decimal(cell)) == number.to_integral_value() and number.adjusted() < 40:
            return str(int(number)) if number >= 0 else ""
    except InvalidOperation:
        pass
    return (
        cell if re.fullmatch("[A-Za-z][A-Za-z0-9]{0,39}", cell) else digest_of(ascii(cell).encode())
    )


@lru_cache(4096)
def _class(cell: str) -> int | str:
    number = _share(cell)
    if number == UNKNOWN and re.search(r"[^\W\d]{2}", cell):
        return cell.strip().lower()
    return int(number) if abs(number) < 1e15 and not number % 1 else UNKNOWN


@lru_cache(4096)
def _share(cell: str) -> float:
    try:
        return float(cell) if cell and cell.lower() != "nan" else UNKNOWN
    except ValueError:
        return UNKNOWN


class Labels(TrackFiles):
    """Ultralytics' save_txt: a file for each frame, named after the video or after the image."""

    def __init__(self, folder: Path, recording: Recording, video: str | None) -> None:
        self.path = self.folder = folder
        self.size, self.video = (recording.width, recording.height), video
        self.counts_frames = video is not None
        self.frame_of = _frames_by_name(recording)

    def _frame(self, stem: str) -> int | None:
        if self.video is None:
            return self.frame_of.get(stem)
        name = _LABEL_NAME.fullmatch(stem)
        return int(name[2]) if name and name[1] == self.video else None

    def boxes(self) -> Iterator[Box]:
        for stem, path in _text_files(self.folder):
            if (frame := self._frame(stem)) is not None:
                file = printable(str(path))
                yield from (self._box(row, frame, file, line) for line, _, row, _ in rows_of(path))

    def _box(self, row: list[float], frame: int, file: str, line: int) -> Box:
        if not 5 <= len(row) <= 7 or row[0] % 1 or max(row[1:5]) > 2:
            raise UserError(
                f"{file}, line {line}: not 'class xc yc w h [confidence] track' in shares of the "
                "frame.\nTrack with a detection model: masks, poses and turned boxes are not read."
            )
        category, x, y, width, height, *more = row
        track = _track(str(more[-1])) if more and not more[-1] % 1 else ""  # or it is a confidence
        across, down = self.size
        left, right = (x - width / 2) * across, (x + width / 2) * across
        top, bottom = (y - height / 2) * down, (y + height / 2) * down
        # Shares have six digits, which leave a whole pixel a hair off.
        edges = round(left, 2), round(top, 2), round(right, 2), round(bottom, 2)
        return Box(frame, track, *edges, _class(str(category)), 1, UNKNOWN, "", file, line)


class Kitti(TrackFiles):
    """DeepStream's: a file for each frame of each source, both counted from 0."""

    def __init__(self, folder: Path) -> None:
        self.path = self.folder = folder

    def boxes(self) -> Iterator[Box]:
        for stem, path in _text_files(self.folder):
            if name := _KITTI_NAME.fullmatch(stem):
                frame, file = int(name[2]) + 1, printable(str(path))
                for line, _, cells in loose_rows(path, _KITTI_FOLDER):
                    yield self._box(cells, frame, name[1], file, line)

    def _box(self, cells: list[str], frame: int, camera: str, file: str, line: int) -> Box:
        try:
            left, top, right, bottom = map(float, cells[5:9] if len(cells) > 16 else ())
        except ValueError as error:
            raise UserError(
                f"{file}, line {line}: not a KITTI row with a track after its class.\n"
                + _KITTI_FOLDER
            ) from error
        track = _track(cells[1]) if cells[1] != str(2**64 - 1) else ""  # its mark for no track
        given = _class(cells[0]), 1, UNKNOWN, camera
        return Box(frame, track, left, top, right, bottom, *given, file, line)


def _text_files(folder: Path) -> Iterator[tuple[str, Path]]:
    with os.scandir(folder) as listing:
        for entry in listing:
            if entry.name.lower().endswith(".txt") and not is_clutter(entry.name):
                yield entry.name[:-4], folder / entry.name


def _frames_by_name(recording: Recording) -> dict[str, int]:
    images = recording.files if isinstance(recording, FrameFolder) else ()
    return {Path(image).stem: frame for frame, image in enumerate(images, start=1)}


def find_tracks(
    path: Path, recording: Recording, names: Sequence[str], reading: Reading
) -> list[TrackFiles]:
    """The files that may be this recording's, the likeliest first.

    Args:
        names: those under which the recording may have been tracked.
    """
    if path.is_file():
        return [BoxTable(path, reading)]
    if not path.is_dir():
        raise UserError(f"{path}: no such file or folder. Give the tracker's output as --tracks.")
    for table in (*(f"{name}.txt" for name in names), "gt.txt", "gt/gt.txt"):
        if (path / table).is_file():
            return [BoxTable(path / table, reading)]
    folder = path / "labels" if (path / "labels").is_dir() else path
    stems = {stem for stem, _ in _text_files(folder)}
    if stems & _frames_by_name(recording).keys():
        return [Labels(folder, recording, None)]
    videos = {parts[1] for parts in map(_LABEL_NAME.fullmatch, stems) if parts}
    any_will_do = isinstance(recording, FrameFolder) and len(videos) == 1
    names = [*names, *[*videos] * (any_will_do and not any(map(_KITTI_NAME.fullmatch, stems)))]
    if name := next((name for name in names if name in videos), None):
        # Ultralytics names a second video of the same name clip-2, and so on.
        namesakes = (other for other in videos if re.fullmatch(rf"{re.escape(name)}-\d+", other))
        return [Labels(folder, recording, video) for video in (name, *sorted(namesakes))]
    if any(map(_KITTI_NAME.fullmatch, stems)):
        return [Kitti(folder)]
    found = f", only for {some(sorted(videos))}" if videos else ""
    raise UserError(
        f"{folder} has no tracks for {names[0]}{found}.\n"
        f"Give a file of tracks, or the folder in which Ultralytics' save_txt wrote "
        f"{names[0]}_1.txt and so on. The video must have the name under which it was tracked."
    )

"""The files that trackers write: MOTChallenge's table and its kin, and Ultralytics' labels."""

import csv
import json
import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

from reidbridge.data.images import is_clutter
from reidbridge.errors import UserError, printable, some
from reidbridge.footage.boxes import UNKNOWN, Box
from reidbridge.footage.recordings import FrameFolder, Recording

MAX_LINE = 10_000  # characters
_TITLE_LINES = 10
_TURNED_BOX_COLUMNS = 13
_TABLE = "frame,id,left,top,width,height"
# What headers call a table's columns, the surest names first. The first six are required.
_COLUMN_NAMES = (
    ("(frame|image)(id|idx|index|no|num|number)?",),
    ("(track|tracker|target|object|obj)(id)?", "(person|ped)?id|identity"),
    ("(b*(ox)?)(left|xmin|x1|xtl)", "(b*(ox)?)x"),
    ("(b*(ox)?)(top|ymin|y1|ytl)", "(b*(ox)?)y"),
    ("(b*(ox)?)(width|w)",),
    ("(b*(ox)?)(height|h)",),
    ("conf(idence)?(score)?|score|notignored|flag",),
    ("(class|cls|category|label)(id)?", "(class|label)name"),
    ("vis(ibility)?(ratio)?",),
)
_SPREADSHEET_MARK = re.compile(r'[;\t|"]')
_CLASS_LISTS = ("labels.txt", "classes.txt")
_LABEL_NAME = re.compile(r"(.*)_(\d+)")


class Table:
    """MOTChallenge results, gt.txt, CVAT's export and BoxMOT: six columns, and up to four more."""

    def __init__(self, path: Path, recording: Recording) -> None:
        self.path, self.folder = path, path.parent
        if isinstance(recording, FrameFolder):
            recording.check_numbering()

    def boxes(self) -> Iterator[Box]:
        file, columns = printable(str(self.path)), 0
        for line, row in _rows(self.path):
            columns = columns or len(row)
            if len(row) < 6 or len(row) != columns:
                expected = f"{columns} as above" if columns >= 6 else f"{_TABLE} and so on"
                raise UserError(
                    f"{file}, line {line}: {len(row)} numbers, not {expected}.\n"
                    "Mend or remove the line. For Ultralytics' labels, give their whole folder."
                )
            if len(row) == _TURNED_BOX_COLUMNS:
                raise UserError(
                    f"{file}, line {line}: 13 numbers, as BoxMOT writes for turned boxes.\n"
                    "Track with a model that gives upright boxes."
                )
            frame, track, left, top, width, height, *more = row
            if frame < 0 or frame % 1 or track % 1:
                raise UserError(
                    f"{file}, line {line}: {frame:g} and {track:g} are not a frame and a track.\n"
                    f"Write the columns {_TABLE}. For Ultralytics' labels, give their whole folder."
                )
            confidence, category, visibility, z = [*more, *[UNKNOWN] * 4][:4]
            if z != UNKNOWN or category % 1:  # MOT15 has a position in the world here
                category = visibility = UNKNOWN
            edges = left, top, left + width, top + height
            yield Box(
                int(frame), int(track), *edges, int(category), confidence, visibility, file, line
            )


class Labels:
    """Ultralytics' save_txt: a file for each frame, named after the video or after the image."""

    def __init__(self, folder: Path, recording: Recording, names: Sequence[str]) -> None:
        self.path = self.folder = folder
        self.size = recording.width, recording.height
        images = recording.files if isinstance(recording, FrameFolder) else ()
        self.frame_of = {Path(image).stem: frame for frame, image in enumerate(images, start=1)}
        self.video = None
        if not any(stem in self.frame_of for stem, _ in self._files()):
            self.video = self._video_among(names, any_will_do=bool(images))
            if isinstance(recording, FrameFolder):
                recording.check_numbering()

    def _files(self) -> Iterator[tuple[str, Path]]:
        with os.scandir(self.folder) as listing:
            for entry in listing:
                if entry.name.lower().endswith(".txt") and not is_clutter(entry.name):
                    yield entry.name[:-4], self.folder / entry.name

    def _video_among(self, names: Sequence[str], any_will_do: bool) -> str:
        videos = {parts[1] for stem, _ in self._files() if (parts := _LABEL_NAME.fullmatch(stem))}
        for name in (*names, *(videos if any_will_do and len(videos) == 1 else ())):
            if name in videos:
                return name
        found = f", only for {some(sorted(videos))}" if videos else ""
        raise UserError(
            f"{self.folder} has no tracks for {names[0]}{found}.\n"
            f"Give a file of tracks, or the folder in which Ultralytics' save_txt wrote "
            f"{names[0]}_1.txt and so on. The video must have the name under which it was tracked."
        )

    def _frame(self, stem: str) -> int | None:
        if self.video is None:
            return self.frame_of.get(stem)
        name = _LABEL_NAME.fullmatch(stem)
        return int(name[2]) if name and name[1] == self.video else None

    def boxes(self) -> Iterator[Box]:
        for stem, path in self._files():
            if (frame := self._frame(stem)) is not None:
                file = printable(str(path))
                yield from (self._box(row, frame, file, line) for line, row in _rows(path))

    def _box(self, row: list[float], frame: int, file: str, line: int) -> Box:
        if not 5 <= len(row) <= 7 or row[0] % 1 or max(row[1:5]) > 2:
            raise UserError(
                f"{file}, line {line}: not 'class xc yc w h [confidence] track' in shares of the "
                "frame.\nTrack with a detection model: masks, poses and turned boxes are not read."
            )
        category, x, y, width, height, *more = row
        track = more[-1] if more and not more[-1] % 1 else UNKNOWN  # a confidence has a fraction
        across, down = self.size
        left, right = (x - width / 2) * across, (x + width / 2) * across
        top, bottom = (y - height / 2) * down, (y + height / 2) * down
        # Shares have six digits, which leave a whole pixel a hair off.
        edges = round(left, 2), round(top, 2), round(right, 2), round(bottom, 2)
        return Box(frame, int(track), *edges, int(category), 1, UNKNOWN, file, line)


def find_tracks(path: Path, recording: Recording, names: Sequence[str]) -> Table | Labels:
    """`names` are those under which the recording may have been tracked."""
    if path.is_file():
        return Table(path, recording)
    if not path.is_dir():
        raise UserError(f"{path}: no such file or folder. Give the tracker's output as --tracks.")
    for table in (*(f"{name}.txt" for name in names), "gt.txt", "gt/gt.txt"):
        if (path / table).is_file():
            return Table(path / table, recording)
    return Labels(path / "labels" if (path / "labels").is_dir() else path, recording, names)


def class_names(tracks: Table | Labels) -> list[str]:
    """From a list beside the tracks, as CVAT and YOLO's labelling tools write one."""
    for name in _CLASS_LISTS:
        if (path := tracks.folder / name).is_file() and path != tracks.path:
            with _open_text(path) as file:
                return [line.strip() for line in file if line.strip()]
    return []


def _open_text(path: Path) -> TextIO:
    with path.open("rb") as file:
        return path.open(encoding=json.detect_encoding(file.read(4)), errors="replace")


def _rows(path: Path) -> Iterator[tuple[int, list[float]]]:
    """The numbers on each line; below a header, those that it names, in the usual order."""
    titles: list[list[str]] = []
    places: list[int | None] = []
    begun = False
    with _open_text(path) as file:
        for line, text in enumerate(iter(lambda: file.readline(MAX_LINE), ""), start=1):
            if len(text) == MAX_LINE:
                raise UserError(
                    f"{path}, line {line}: longer than the limit of {MAX_LINE:,} characters.\n"
                    "Give the tracker's text output as --tracks."
                )
            cells = _cells(text)
            if (row := _numbers(cells, places)) and (begun or len(row) > 1):
                begun = True
                yield line, row
            elif not cells or cells in titles:
                continue
            elif not begun and not places and (places := _places(cells, f"{path}, line {line}")):
                titles.append(cells)
            elif cells[0].startswith("#"):
                continue
            elif begun or places or len(titles) == _TITLE_LINES or _is_mostly_numbers(cells):
                raise UserError(
                    f"{path}, line {line}: {text.strip()[:60]!r} is not a whole row of numbers.\n"
                    "Mend or remove the line. --tracks takes the tracker's text output."
                )
            else:
                titles.append(cells)


def _cells(text: str) -> list[str]:
    text = text.lstrip(" \ufeff").rstrip(",;| \t\n\x1a")
    if not _SPREADSHEET_MARK.search(text):
        return text.split("," if "," in text else None)
    delimiter = next((mark for mark in ";\t|," if mark in text), " ")
    cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    return [cell.replace(",", ".") for cell in cells]


def _numbers(cells: list[str], places: Sequence[int | None] = ()) -> list[float]:
    """Empty unless all are there, and finite."""
    try:
        named = [UNKNOWN if at is None else float(cells[at]) for at in places]
        numbers = named or [*map(float, cells)]
    except (ValueError, IndexError):
        return []
    return numbers if math.hypot(*numbers) < 1e15 else []  # which NaN is not


def _is_mostly_numbers(cells: list[str]) -> bool:
    return sum(bool(_numbers([cell])) for cell in cells) > 3


def _places(cells: list[str], line: str) -> list[int | None]:
    """Where a header has each column. Empty for a line that is no header."""
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    places = [
        next((at for p in patterns for at, name in enumerate(names) if re.fullmatch(p, name)), None)
        for patterns in _COLUMN_NAMES
    ]
    missing = [name for name, at in zip(_TABLE.split(","), places, strict=False) if at is None]
    if len(names) < 6 or len(missing) > 4:
        return []
    if missing:
        raise UserError(
            f"{line}: the header has {some(cells, 10)}, but no {' or '.join(missing)}.\n"
            f"Write the columns {_TABLE}, in pixels."
        )
    return places

"""Manifests: tables with a row for each crop."""

import itertools
import os
import re
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from reidbridge.data.answers import TrackKey, track_key
from reidbridge.data.crops import SPLITS, Crop, MissingSplit, NoIdentities, Split
from reidbridge.data.images import SUFFIXES
from reidbridge.data.readers.folder_names import is_split_name
from reidbridge.data.readers.identities import doubt_about, plain, spelt_alike, track_name
from reidbridge.errors import UserError, some
from reidbridge.tables import Table

SITE_MANIFEST = "crops.csv"
COLUMNS = ("path", "identity", "camera", "split", "clip", "track", "frame")
# How trackers' scripts head the last three, with letters and digits alone.
_ALSO_CALLED = {
    "clip": r"(clip|video|recording|seq|sequence)(id|name)?",
    "track": r"(track|tracklet|tracker|tracking)(id|no|num|number)?",
    "frame": r"frame(id|idx|index|no|num|number)?",
}
# Ignoring one of these as an extra column would silently change the labels or the score.
_LOOKALIKES = {
    "identity": ("id", "pid", "person", "personid", "label", "identities"),
    "camera": ("cam", "camid", "cameraid", "cameras"),
    "split": ("set", "subset", "partition", "splits"),
}
_IN_LONGER_NAMES = {
    "camera": r"camera|(?<![a-z])cam(s|id|name|no|num)?(?![a-z])",
    "split": r"split|subset|partition",
}
_REMARKS = r"note|comment|remark|model|height|angle"
_ACCOUNTING = re.compile(r"\(\d+\)|\d+-")  # negative numbers, as some cell formats write them


def manifest_of(path: Path) -> Path:
    """A site, which is a folder with a crops.csv, stands for that file. Other paths stay."""
    return path / SITE_MANIFEST if (path / SITE_MANIFEST).is_file() else path


class _Row(NamedTuple):
    line: int
    split: str
    crop: Crop
    tracked: list[str]  # its clip, track and frame as they are written
    flawed: bool  # it shows who was there, but is unfit for training

    def track_name(self, manifest: Path) -> tuple[str, str, str]:
        """Its camera, clip and track. A crop without a track is one, named by its path."""
        clip, track, _ = self.tracked
        name = track_name(track) or self.crop.path.removeprefix(f"{manifest.parent.absolute()}/")
        return self.crop.camera or "", clip, name

    def track_key(self, manifest: Path) -> TrackKey:
        return track_key(*self.track_name(manifest))


class Manifest(Table):
    """The rows of a manifest. One without a `split` column serves whole as any split."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, COLUMNS)
        self._check_header(self.header, self.header_line)

    @cached_property
    def rows(self) -> list[_Row]:
        rows = [row for row, _ in self.parsed()]
        unknown = [row for row in rows if row.split not in SPLITS]
        if unknown and any(row.split for row in rows):
            cause = (
                f"the split is {unknown[0].split!r}. Write train, query or gallery in every row."
            )
            raise self._refusal(unknown, cause)
        return rows

    @cached_property
    def is_split(self) -> bool:
        return any(row.split for row in self.rows)

    def read(self, split: Split, labelled: bool) -> list[Crop]:
        rows = [row for row in self.rows if row.split == split or not self.is_split]
        if rows and not (rows := [row for row in rows if not row.flawed]):
            raise UserError(
                f"Every crop of {self.path} has a flaw, so none is fit to learn from.\n"
                "Add footage of people who move, or empty the flaw column of the crops to use."
            )
        if not rows:
            raise MissingSplit(f"{self.path} has no {split} rows.")
        if missing := [row for row in rows if not Path(row.crop.path).is_file()]:
            raise self._refusal(
                missing,
                f"no such file, first {missing[0].crop.path}\n"
                "Paths are relative to the manifest's folder. Mend or remove these rows.",
            )
        self._check_repeats(rows, "camera")
        if not labelled:
            return [self._unlabelled(row) for row in rows]
        if nameless := [row for row in rows if row.crop.identity is None]:
            raise self._refusal(
                nameless,
                "no identity. Fill in the identity column, or name unlabelled data in "
                "DATASETS.TARGETS.",
                NoIdentities if len(nameless) == len(rows) else UserError,
            )
        self._check_repeats(rows, "identity")
        self._check_spelling(rows)
        return [row.crop for row in rows]

    def column(self, name: str) -> int | None:
        return _place(name, self.header)

    def frame_of(self, row: _Row) -> int | None:
        _, track, frame = row.tracked
        if not (frame and track_name(track)):
            return None
        if not (number := frame if frame.isdecimal() else plain(frame)).isdecimal():
            raise self._refusal(
                [row], f"the frame {frame!r} is not a whole number. Mend it, or leave it empty."
            )
        return int(number)

    def _unlabelled(self, row: _Row) -> Crop:
        clip, track, _ = row.tracked
        if not track_name(track):
            return row.crop._replace(identity=None)
        return row.crop._replace(
            identity=None, clip=clip, track=plain(track), frame=self.frame_of(row)
        )

    def _check_spelling(self, rows: list[_Row]) -> None:
        negative = [row for row in rows if _ACCOUNTING.fullmatch(row.crop.identity or "")]
        if (names := {row.crop.identity for row in negative}) in ({"(1)"}, {"1-"}):
            raise self._refusal(
                negative,
                f"the identity {names.pop()!r} may be a spreadsheet's -1. Write -1 for junk, or "
                "give this person another name.",
            )
        compared = [
            row for row in self.rows if (row.split == "train") == (rows[0].split == "train")
        ]
        if alike := spelt_alike(row.crop for row in compared):
            firsts = [next(row for row in compared if row.crop.identity == name) for name in alike]
            raise self._refusal(firsts, f"the identities {doubt_about(alike)}")

    def _check_repeats(self, rows: list[_Row], column: str) -> None:
        first: dict[str, _Row] = {}
        for row in rows:
            earlier = first.setdefault(row.crop.path, row)
            if getattr(earlier.crop, column) != getattr(row.crop, column):
                raise self._refusal(
                    [earlier, row],
                    f"{row.crop.path} is listed again with another {column}. Remove the wrong row.",
                )

    def _refusal(
        self, rows: list[_Row], cause: str, kind: type[UserError] = UserError
    ) -> UserError:
        lines = some([row.line for row in rows], limit=10)
        return kind(f"{self.path}, line{'s' * (len(rows) > 1)} {lines}: {cause}")

    def parsed(self) -> Iterator[tuple[_Row, list[str]]]:
        """Each row with all its cells, one at a time."""
        header, folder = self.header, str(self.path.parent.absolute())
        places = [_place(name, header) for name in (*COLUMNS, "flaw")]
        maybe_splits: dict[int, set[str]] = {  # the other columns, while they hold only splits
            at: set() for at in range(len(header)) if at not in places and "split" not in header
        }
        first_spellings: dict[str, str] = {}
        spelt = cache(lambda name: first_spellings.setdefault(plain(name), normalize("NFC", name)))
        for line, cells in self:
            path, identity, camera, split, *tracked, flaw = [
                "" if at is None else cells[at] for at in places
            ]
            if not path:
                raise UserError(f"{self.path}, line {line}: the path is empty.")
            if "\n" in path + identity + camera + split:
                raise self.open_quote(line)
            for at, values in list(maybe_splits.items()):
                values.add(cells[at].lower())
                if cells[at] and not is_split_name(cells[at]):
                    del maybe_splits[at]
            identity = normalize("NFC", identity)
            crop = Crop(_locate(folder, path), identity or None, spelt(camera) or None)
            yield _Row(line, split.lower(), crop, tracked, bool(flaw)), cells
        for at, values in maybe_splits.items():
            if len(values - {""}) > 1:
                raise self._misnamed(header[at], "split", self.header_line)

    def is_row(self, text: str) -> bool:
        pieces = (piece.strip(' "') for piece in text.split(self.delimiter))
        files = (_locate(str(self.path.parent), p) for p in pieces if p.lower().endswith(SUFFIXES))
        return any(Path(file).is_file() for file in files)

    def _check_header(self, header: list[str], line: int) -> None:
        for name in COLUMNS:
            if header.count(name) > 1:
                raise UserError(f"{self.path}, line {line}: two columns are called {name!r}.")
        for name, cell in itertools.product(_LOOKALIKES, header):
            if name not in header and _looks_like(name, cell):
                raise self._misnamed(cell, name, line)

    def _misnamed(self, column: str, name: str, line: int) -> UserError:
        return UserError(
            f"{self.path}, line {line}: there is a column {column!r} but none called "
            f"{name!r}. Rename it, or to ignore it add an empty {name!r} column."
        )


def _place(name: str, header: list[str]) -> int | None:
    if name in header:
        return header.index(name)
    bare = map(_letters_and_digits, header)
    pattern = _ALSO_CALLED.get(name)
    return next(
        (at for at, cell in enumerate(bare) if pattern and re.fullmatch(pattern, cell)), None
    )


def _letters_and_digits(column: str) -> str:
    return "".join(filter(str.isalnum, column))


def _looks_like(name: str, column: str) -> bool:
    if _letters_and_digits(column) in _LOOKALIKES[name]:
        return True
    telling = name in _IN_LONGER_NAMES and re.search(_IN_LONGER_NAMES[name], column)
    return bool(telling) and not re.search(_REMARKS, column)


def _locate(folder: str, cell: str) -> str:
    """An accent is one character on Windows and two on macOS, so a file may have either."""
    relative = cell.replace("\\", "/")
    if not cell.isascii():
        spellings = [relative, normalize("NFC", relative), normalize("NFD", relative)]
        relative = next((name for name in spellings if Path(folder, name).exists()), relative)
    is_tidy = "./" not in relative and "//" not in relative  # and pathlib is ten times as slow
    return os.path.join(folder, relative) if is_tidy else str(Path(folder, relative))  # noqa: PTH118

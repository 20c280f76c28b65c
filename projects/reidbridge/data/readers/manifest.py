"""CSV manifests, as people type them and spreadsheets save them."""

import csv
import io
import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import charset_normalizer

from reidbridge.data.crops import SPLITS, Crop, MissingSplit, NoIdentities, Split
from reidbridge.data.images import SUFFIXES
from reidbridge.data.readers.folder_names import is_split_name
from reidbridge.data.readers.identities import doubt_about, plain, spelt_alike, track_name
from reidbridge.errors import UserError, some

MAX_MANIFEST_BYTES = 2**30
SITE_MANIFEST = "crops.csv"
COLUMNS = ("path", "identity", "camera", "split", "clip", "track", "frame")
# How trackers' scripts head the last three, with letters and digits alone.
_ALSO_CALLED = {
    "clip": r"(clip|video|recording|seq|sequence)(id|name)?",
    "track": r"(track|tracklet|tracker|tracking)(id|no|num|number)?",
    "frame": r"frame(id|idx|index|no|num|number)?",
}
_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 100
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
_END = "\n"  # a line after the last, which only an open quote takes into a row


def manifest_of(path: Path) -> Path:
    """A site, which is a folder with a crops.csv, stands for that file. Other paths stay."""
    return path / SITE_MANIFEST if (path / SITE_MANIFEST).is_file() else path


class _Row(NamedTuple):
    line: int
    split: str
    crop: Crop
    tracked: list[str]  # its clip, track and frame as they are written


class Manifest:
    """The rows of a manifest. One without a `split` column serves whole as any split."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.rows = list(self._parse(_read_text(path)))
        except csv.Error as error:
            raise UserError(f"{path} is not valid CSV: {error}. Check its quotes.") from error
        self.is_split = any(row.split for row in self.rows)
        if self.is_split and (unknown := [row for row in self.rows if row.split not in SPLITS]):
            raise self._refusal(
                unknown,
                f"the split is {unknown[0].split!r}. Write train, query or gallery in every row.",
            )

    def read(self, split: Split, labelled: bool) -> list[Crop]:
        rows = [row for row in self.rows if row.split == split or not self.is_split]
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

    def without(self, paths: set[str]) -> str:
        """The text less the rows of those files. Every other line stays as it was typed."""
        lines = io.StringIO(_read_text(self.path), newline="").readlines()
        ends = [*(row.line for row in self.rows[1:]), len(lines) + 1]
        for row, end in reversed([*zip(self.rows, ends, strict=False)]):
            if row.crop.path in paths:
                del lines[row.line - 1 : end - 1]
        return "".join(lines)

    def _unlabelled(self, row: _Row) -> Crop:
        clip, track, frame = row.tracked
        if not track_name(track):
            return row.crop._replace(identity=None)
        if frame and not plain(frame).isdecimal():
            raise self._refusal(
                [row], f"the frame {frame!r} is not a whole number. Mend it, or leave it empty."
            )
        number = int(plain(frame)) if frame else None
        return row.crop._replace(identity=None, clip=clip, track=plain(track), frame=number)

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

    def _parse(self, text: str) -> Iterator[_Row]:
        lines = io.StringIO(text, newline=None)
        header_line, delimiter, header = self._find_header(lines)
        places = [_place(name, header) for name in COLUMNS]
        folder = self.path.parent.absolute()
        maybe_splits: dict[int, set[str]] = {  # the other columns, while they hold only splits
            at: set() for at in range(len(header)) if at not in places and "split" not in header
        }
        cameras: dict[str, str] = {}  # the first spelling of each
        for line, cells in self._records(lines, header_line, delimiter):
            if not any(cells) or [cell.lower() for cell in cells] == header:
                continue
            if any(cells[len(header) :]):
                raise UserError(
                    f"{self.path}, line {line}: more cells than the header has columns.\n"
                    f"Put quotes around any value that holds a {delimiter!r}."
                )
            cells += [""] * (len(header) - len(cells))
            path, identity, camera, split, *tracked = (
                "" if at is None else cells[at] for at in places
            )
            if not path:
                raise UserError(f"{self.path}, line {line}: the path is empty.")
            if "\n" in path + identity + camera + split:
                raise self._open_quote(line)
            for at, values in list(maybe_splits.items()):
                values.add(cells[at].lower())
                if cells[at] and not is_split_name(cells[at]):
                    del maybe_splits[at]
            identity = normalize("NFC", identity)
            camera = cameras.setdefault(plain(camera), normalize("NFC", camera))
            crop = Crop(_locate(folder, path), identity or None, camera or None)
            yield _Row(line, split.lower(), crop, tracked)
        for at, values in maybe_splits.items():
            if len(values - {""}) > 1:
                raise self._misnamed(header[at], "split", header_line)

    def _records(
        self, lines: io.StringIO, header_line: int, delimiter: str
    ) -> Iterator[tuple[int, list[str]]]:
        """The cells of each row, and its first line. A cell may span lines, but not hold rows."""
        start = lines.tell()
        last = header_line + sum(1 for _ in lines)
        lines.seek(start)
        reader = csv.reader(
            itertools.chain(lines, [_END]), delimiter=delimiter, skipinitialspace=True
        )
        line = header_line + 1
        try:
            for cells in reader:
                end = header_line + reader.line_num
                if end > line and (end > last or self._holds_rows(cells, delimiter)):
                    raise self._open_quote(line)
                yield line, [cell.strip() for cell in cells]
                line = end + 1
        except csv.Error as error:  # a cell has outgrown the reader's limit
            raise self._open_quote(line) from error

    def _holds_rows(self, cells: list[str], delimiter: str) -> bool:
        lines = [line for cell in cells if "\n" in cell.strip() for line in cell.split("\n")]
        pieces = (
            piece.strip(' "')
            for line in lines
            if delimiter in line
            for piece in line.split(delimiter)
        )
        return any(
            piece.lower().endswith(SUFFIXES) and Path(_locate(self.path.parent, piece)).is_file()
            for piece in pieces
        )

    def _open_quote(self, line: int) -> UserError:
        return UserError(
            f"{self.path}, line {line}: a quote opens and runs on past the end of the row.\n"
            "Close or remove it. Inside a quoted value, write a quote twice."
        )

    def _find_header(self, lines: io.StringIO) -> tuple[int, str, list[str]]:
        """Read up to the header; return its line number, its delimiter and its column names."""
        for number, line in enumerate(itertools.islice(lines, _HEADER_WITHIN_LINES), start=1):
            for delimiter in _DELIMITERS:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                header = [cell.strip().lower() for cell in cells]
                if "path" in header:
                    self._check_header(header, number)
                    return number, delimiter, header
        raise UserError(
            f"{self.path} has no header with a 'path' column in its first {_HEADER_WITHIN_LINES} "
            f"lines.\nSave it as CSV with the columns {', '.join(COLUMNS)}; only path is required."
        )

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


def _locate(folder: Path, cell: str) -> str:
    """An accent is one character on Windows and two on macOS, so a file may have either."""
    relative = cell.replace("\\", "/")
    spellings = (
        [] if cell.isascii() else [relative, normalize("NFC", relative), normalize("NFD", relative)]
    )
    return str(folder / next((name for name in spellings if (folder / name).exists()), relative))


def _read_text(path: Path) -> str:
    if path.stat().st_size > MAX_MANIFEST_BYTES:
        raise UserError(
            f"{path} is larger than the limit of {MAX_MANIFEST_BYTES >> 20:,} MB for a manifest.\n"
            "Split it, and list the parts as separate entries."
        )
    encodings = ["utf_8", "utf_16", "cp1252"]  # almost any bytes are valid in the last
    readings = charset_normalizer.from_path(path, cp_isolation=encodings, threshold=math.inf)
    decoded = min(readings, key=lambda reading: reading.encoding == "cp1252", default=None)
    if decoded is None:
        raise UserError(f"{path} is not a text file. Give a folder, or a manifest saved as CSV.")
    return str(decoded)

"""CSV manifests, as people type them and spreadsheets save them."""

import csv
import io
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import charset_normalizer

from reidbridge.data.crops import SPLITS, Crop, MissingSplit, NoIdentities, Split
from reidbridge.errors import UserError, some

MAX_MANIFEST_BYTES = 2**30
COLUMNS = ("path", "identity", "camera", "split")
_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 100
# Ignoring one of these as an extra column would silently change the labels or the score.
_LOOKALIKES = {
    "identity": ("id", "pid", "person", "personid", "label", "identities"),
    "camera": ("cam", "camid", "cameraid", "cameras"),
    "split": ("set", "subset", "partition", "splits"),
}


class _Row(NamedTuple):
    line: int
    split: str
    crop: Crop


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
        if not labelled:
            return [Crop(row.crop.path, None, row.crop.camera) for row in rows]
        if nameless := [row for row in rows if row.crop.identity is None]:
            raise self._refusal(
                nameless,
                "no identity. Fill in the identity column, or name unlabelled data in "
                "DATASETS.TARGETS.",
                NoIdentities if len(nameless) == len(rows) else UserError,
            )
        return [row.crop for row in rows]

    def _refusal(
        self, rows: list[_Row], cause: str, kind: type[UserError] = UserError
    ) -> UserError:
        lines = some([row.line for row in rows], limit=10)
        return kind(f"{self.path}, line{'s' * (len(rows) > 1)} {lines}: {cause}")

    def _parse(self, text: str) -> Iterator[_Row]:
        lines = io.StringIO(text, newline=None)
        header_line, delimiter, header = self._find_header(lines)
        places = [header.index(name) if name in header else None for name in COLUMNS]
        folder = self.path.parent.absolute()
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if not any(cells) or [cell.lower() for cell in cells] == header:
                continue
            line = header_line + reader.line_num
            if any(cells[len(header) :]):
                raise UserError(
                    f"{self.path}, line {line}: more cells than the header has columns.\n"
                    f"Put quotes around any value that holds a {delimiter!r}."
                )
            cells += [""] * (len(header) - len(cells))
            path, identity, camera, split = ("" if at is None else cells[at] for at in places)
            if not path:
                raise UserError(f"{self.path}, line {line}: the path is empty.")
            identity, camera = normalize("NFC", identity), normalize("NFC", camera)
            crop = Crop(_locate(folder, path), identity or None, camera or None)
            yield _Row(line, split.lower(), crop)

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
            if name not in header and "".join(filter(str.isalnum, cell)) in _LOOKALIKES[name]:
                raise UserError(
                    f"{self.path}, line {line}: there is a column {cell!r} but none called "
                    f"{name!r}. Rename it, or to ignore it add an empty {name!r} column."
                )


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
    decoded = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None:
        raise UserError(f"{path} is not a text file. Give a folder, or a manifest saved as CSV.")
    return str(decoded)

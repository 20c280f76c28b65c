"""Tables, as programs write them, people type them and spreadsheets save them."""

import codecs
import csv
import io
import itertools
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TextIO

import charset_normalizer

from reidbridge.errors import UserError

MAX_TABLE_BYTES = 2**30
MAX_LINE = 10_000  # characters, in a file of any length
_SPREADSHEET_MARK = re.compile(r'[;\t|"]')
_DELIMITERS = ";\t|,"  # a comma comes last, since it may be a decimal one
_HEADER_WITHIN_LINES = 100
_END = "\n"  # a line after the last, which only an open quote takes into a row

Row = Mapping[str, object]


def _encoding_of(content: bytes, path: Path, remedy: str = "Save it as CSV.") -> str:
    encodings = ["utf_8", "utf_16", "cp1252"]  # almost any bytes are valid in the last
    readings = charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=math.inf)
    best = min(readings, key=lambda reading: reading.encoding == "cp1252", default=None)
    if best is None:
        raise UserError(f"{path} is not a text file. {remedy}")
    return "utf_8_sig" if content.startswith(codecs.BOM_UTF8) else best.encoding


def _splits(line: str) -> Iterator[tuple[str, list[str]]]:
    """Each delimiter that a line may have, the likeliest first, with the cells that it gives."""
    for delimiter in [mark for mark in _DELIMITERS if mark in line] or ",":
        yield delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def loose_rows(path: Path, remedy: str) -> Iterator[tuple[int, str, list[str]]]:
    """The line, text and cells of each row of a file that needs no header, one row at a time.

    Spaces may separate its cells too, and a decimal comma becomes a point.
    """
    with path.open("rb") as start:
        encoding = _encoding_of(start.read(2**14), path, remedy)
    with path.open(encoding=encoding, errors="replace") as file:
        for line, text in enumerate(iter(lambda: file.readline(MAX_LINE), ""), start=1):
            if len(text) == MAX_LINE:
                raise UserError(
                    f"{path}, line {line}: longer than the limit of {MAX_LINE:,} characters.\n"
                    + remedy
                )
            if not (text := text.lstrip(" \ufeff").rstrip(",;| \t\n\x1a")):
                continue
            if _SPREADSHEET_MARK.search(text):
                yield line, text, [cell.replace(",", ".") for cell in next(_splits(text))[1]]
            else:
                yield line, text, text.split("," if "," in text else None)


def as_csv(rows: Iterable[Sequence[object]], delimiter: str = ",") -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


class Table:
    """A file with a header, below any title. Lines count from 1.

    Args:
        columns: those that it usually has. The header is the line that names the first.
    """

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise UserError(
                f"{path} is larger than the limit of {MAX_TABLE_BYTES >> 20:,} MB for a table.\n"
                "Split it, and list the parts as separate entries."
            )
        self.path, self._content = path, path.read_bytes()
        self._encoding = _encoding_of(self._content, path)
        lines = enumerate(itertools.islice(self._lines(), _HEADER_WITHIN_LINES), start=1)
        try:
            for self.header_line, line in lines:
                for self.delimiter, cells in _splits(line):
                    self.header = [cell.strip().lower() for cell in cells]
                    if columns[0] in self.header:
                        return
        except csv.Error as error:
            raise UserError(f"{path} is not valid CSV: {error}. Check its quotes.") from error
        raise UserError(
            f"{path} has no header with a {columns[0]!r} column in its first "
            f"{_HEADER_WITHIN_LINES} lines.\nSave it as CSV with the columns {', '.join(columns)}."
        )

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's first line, and a cell for each column. Empty rows are left out."""
        width = len(self.header)
        for line, _, cells in self._records():
            if any(cells[width:]):
                raise UserError(
                    f"{self.path}, line {line}: more cells than the header has columns.\n"
                    f"Put quotes around any value that holds a {self.delimiter!r}."
                )
            is_header = cells and cells[0].lower() == self.header[0] and self._repeats_header(cells)
            if any(cells) and not is_header:
                yield line, cells + [""] * (width - len(cells))

    def named(self) -> Iterator[tuple[int, dict[str, str]]]:
        return ((line, dict(zip(self.header, cells, strict=False))) for line, cells in self)

    def without(self, rows: Collection[int]) -> bytes:
        """The file less the rows that begin on those lines. All else stays as it was typed."""
        gone = {
            n for first, last, _ in self._records() if first in rows for n in range(first, last + 1)
        }
        lines = enumerate(self._lines(newline=""), start=1)
        return self._encoded("".join(text for line, text in lines if line not in gone))

    def extended(self, rows: Iterable[Row], columns: Sequence[str]) -> bytes:
        """The file with those rows below its own, and any new columns at the header's end."""
        lines, new = [*self._lines(newline="")], [c for c in columns if c not in self.header]
        header = lines[self.header_line - 1]
        names = header.rstrip("\r\n")
        lines[self.header_line - 1] = self.delimiter.join([names, *new]) + header[len(names) :]
        lines.append("" if lines[-1].endswith(("\r", "\n")) else "\r\n")
        cells = ([row.get(column, "") for column in (*self.header, *new)] for row in rows)
        return self._encoded("".join([*lines, as_csv(cells, self.delimiter)]))

    def is_row(self, text: str) -> bool:
        """Whether a line within a quoted cell is a row that a stray quote has swallowed."""
        return text.count(self.delimiter) >= len(self.header) - 1

    def open_quote(self, line: int) -> UserError:
        return UserError(
            f"{self.path}, line {line}: a quote opens and runs on past the end of the row.\n"
            "Close or remove it. Inside a quoted value, write a quote twice."
        )

    def _repeats_header(self, cells: list[str]) -> bool:
        return [cell.lower() for cell in cells] == self.header

    def _lines(self, newline: str | None = None) -> TextIO:
        return io.TextIOWrapper(io.BytesIO(self._content), self._encoding, newline=newline)

    def _encoded(self, text: str) -> bytes:
        """Spreadsheets know UTF-8 by its mark."""
        return text.encode("utf_8" if self._encoding in ("utf_8", "ascii") else "utf_8_sig")

    def _records(self) -> Iterator[tuple[int, int, list[str]]]:
        """The first and last line of each row, and its cells."""
        line_count = sum(1 for _ in self._lines())
        lines = itertools.chain(itertools.islice(self._lines(), self.header_line, None), [_END])
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        first = self.header_line + 1
        try:
            for cells in reader:
                last = self.header_line + reader.line_num
                if last > first and (last > line_count or self._holds_rows(cells)):
                    raise self.open_quote(first)
                yield first, last, [cell.strip() for cell in cells]
                first = last + 1
        except csv.Error as error:  # a cell has outgrown the reader's limit
            raise self.open_quote(first) from error

    def _holds_rows(self, cells: list[str]) -> bool:
        lines = (line for cell in cells if "\n" in cell.strip() for line in cell.split("\n"))
        return any(self.delimiter in line and self.is_row(line) for line in lines)


def with_rows(path: Path, rows: Iterable[Row], columns: Sequence[str]) -> bytes:
    """The content of a table, which need not exist yet, with those rows added."""
    if path.is_file() and path.stat().st_size:
        return Table(path, columns).extended(rows, columns)
    return as_csv([columns, *([row.get(name, "") for name in columns] for row in rows)]).encode()

"""A site's crops.csv, which only ever gains rows. Whatever its owner changed in it stays."""

import csv
import io
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from reidbridge.data.readers.manifest import MAX_MANIFEST_BYTES
from reidbridge.errors import UserError
from reidbridge.outputs import OutputKind

COLUMNS = ("path", "camera", "clip", "track", "frame")
CLIPS = "clips"  # the folder, beside the manifest, that holds a folder for each recording

Row = dict[str, str]


@contextmanager
def _reader(path: Path) -> Iterator[csv.DictReader]:
    """A spreadsheet may have saved it with another delimiter."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        first = file.readline(2**16)
        delimiter = max(",;\t", key=first.count)
        header = [name.strip().lower() for name in next(csv.reader([first], delimiter=delimiter))]
        yield csv.DictReader(file, header, restval="", delimiter=delimiter, strict=True)


def _is_ours(path: Path) -> bool:
    with _reader(path) as table:
        ours = {row["path"].replace("\\", "/").startswith(f"{CLIPS}/") for row in table}
        return set(table.fieldnames or ()) >= set(COLUMNS) and ours != {False}


MANIFEST = OutputKind(
    f"a manifest that reidbridge crop wrote, in UTF-8 and headed {','.join(COLUMNS)}",
    (".csv",),
    _is_ours,
)


def lock_of(manifest: Path) -> Path:
    """Held by any command that changes the manifest."""
    return manifest.parent / CLIPS / ".manifest.lock"


def _is_begun(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def listed(path: Path) -> Iterator[Row]:
    if _is_begun(path):
        with _reader(path) as table:
            yield from table


def append(path: Path, rows: Iterable[Row]) -> None:
    """All of the rows or none, below the earlier bytes, with other columns left empty."""
    with MANIFEST.open(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        if _is_begun(path):
            with _reader(path) as table, path.open("rb") as old:
                writer = csv.DictWriter(text, table.fieldnames or (), dialect=table.reader.dialect)
                shutil.copyfileobj(old, file)
                old.seek(-1, io.SEEK_END)
                if old.read() not in b"\r\n":
                    file.write(b"\r\n")
        else:
            writer = csv.DictWriter(text, COLUMNS)
            writer.writeheader()
        writer.writerows(rows)
        text.detach()
        if file.tell() > MAX_MANIFEST_BYTES:
            raise UserError(
                f"{path} would pass the limit of {MAX_MANIFEST_BYTES >> 20:,} MB for a manifest.\n"
                "Begin another site; training takes several."
            )

"""A site's crops.csv, which only ever gains rows. Whatever its owner changed in it stays."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from reidbridge.errors import UserError
from reidbridge.outputs import OutputKind
from reidbridge.tables import MAX_TABLE_BYTES, Row, Table, with_rows

_NEEDED = ("path", "camera", "clip", "track", "frame")
OF_A_CROP = ("left", "top", "right", "bottom", "flaw")
OF_A_TRACK = ("first_frame", "last_frame", "start", "end", "recording")
CLIPS = "clips"  # the folder, beside the manifest, that holds a folder for each recording
TRACKED = "tracks"  # and the one in which `track` keeps each recording's tracks


def _is_ours(path: Path) -> bool:
    table = Table(path, _NEEDED)
    ours = {row["path"].replace("\\", "/").startswith(f"{CLIPS}/") for _, row in table.named()}
    return set(table.header) >= set(_NEEDED) and ours != {False}


MANIFEST = OutputKind(
    f"a manifest that reidbridge crop wrote, headed {','.join(_NEEDED)}", (".csv",), _is_ours
)


def lock_of(manifest: Path) -> Path:
    """Held by any command that changes the manifest."""
    return manifest.parent / CLIPS / ".manifest.lock"


def listed(path: Path) -> Iterator[dict[str, str]]:
    if path.is_file() and path.stat().st_size:
        yield from (row for _, row in Table(path, _NEEDED).named())


def append(path: Path, rows: Iterable[Row]) -> None:
    """All of the rows or none."""
    MANIFEST.check(path)
    content = with_rows(path, rows, (*_NEEDED, *OF_A_CROP, *OF_A_TRACK))
    if len(content) > MAX_TABLE_BYTES:
        raise UserError(
            f"{path} would pass the limit of {MAX_TABLE_BYTES >> 20:,} MB for a manifest.\n"
            "Begin another site; training takes several."
        )
    MANIFEST.write(path, content)

"""Each query's nearest gallery images, and the forms in which they are shown."""

import csv
import logging
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from PIL import ExifTags, Image, ImageDraw
from tabulate import tabulate

from reidbridge.data.images import SEARCH_SHEET, DamagedImage, is_search_sheet, load_image
from reidbridge.deploy.embeddings import Embeddings
from reidbridge.errors import UserError, inert, printable
from reidbridge.outputs import OutputKind
from reidbridge.tables import as_csv

logger = logging.getLogger(__name__)

PICTURED_QUERIES, PICTURED_MATCHES = 50, 20
_COLUMNS = ("query", "rank", "gallery", "cosine")
_OF_A_TRACK = ("person", "camera", "clip", "track", "start", "end")
_TILE, _CAPTION, _GAP = (64, 128), 16, 6


class Match(NamedTuple):
    query: str
    rank: int
    gallery: str
    cosine: float
    track: tuple[str, ...] = ()  # in a site, the cells of `_OF_A_TRACK`

    def cells(self, escape: Callable[[str], str], digits: int) -> list[object]:
        cosine = f"{self.cosine:.{digits}f}"
        return [
            escape(self.query),
            self.rank,
            escape(self.gallery),
            cosine,
            *map(escape, self.track),
        ]


def _header(results: list[list[Match]]) -> tuple[str, ...]:
    return (*_COLUMNS, *_OF_A_TRACK[: len(results[0][0].track)])


def search(query: Embeddings, gallery: Embeddings, top: int) -> list[list[Match]]:
    """An exact search; one list for each query."""
    if not (len(query.paths) and len(gallery.paths)):
        raise UserError("The gallery or the queries hold no rows.")
    top = min(top, len(gallery.paths))
    import faiss  # which a search of a site does without

    cosines, numbers = faiss.knn(query.rows, gallery.rows, top, faiss.METRIC_INNER_PRODUCT)
    return [
        [
            Match(str(path), at + 1, str(gallery.paths[number]), float(row[at]))
            for at, number in enumerate(found)
        ]
        for path, row, found in zip(query.paths, cosines, numbers, strict=True)
    ]


def as_table(results: list[list[Match]]) -> str:
    rows = [match.cells(printable, 4) for matches in results for match in matches]
    return tabulate(rows, _header(results), disable_numparse=True)


def _is_table(path: Path) -> bool:
    """With no column added."""
    with path.open(newline="", encoding="utf-8") as file:
        rows = csv.reader(file)
        header = tuple(next(rows))
        return header in (_COLUMNS, _COLUMNS + _OF_A_TRACK) and {*map(len, rows)} == {len(header)}


def _is_picture(path: Path) -> bool:
    with Image.open(path) as picture:
        return is_search_sheet(picture)


_TABLE = OutputKind("a table that reidbridge search wrote", (".csv",), _is_table)
_PICTURE = OutputKind("a picture that reidbridge search drew", (".png", ".jpg"), _is_picture)


def output_for(path: Path) -> Callable[[list[list[Match]], Path], None]:
    """The function that writes results in the form that `path` asks for, if it may be written."""
    for kind, write in ((_TABLE, write_csv), (_PICTURE, write_picture)):
        if path.suffix.lower() in kind.suffixes:
            kind.check(path)
            return write
    raise UserError(f"The output {path} must end in .csv, .png or .jpg.")


def write_csv(results: list[list[Match]], path: Path) -> None:
    rows = [match.cells(inert, 6) for matches in results for match in matches]
    _TABLE.write(path, as_csv([_header(results), *rows]).encode(errors="backslashreplace"))


def write_picture(results: list[list[Match]], path: Path) -> None:
    """A row for each query: itself, and then its matches above their cosines."""
    if len(results) > PICTURED_QUERIES or len(results[0]) > PICTURED_MATCHES:
        logger.warning(
            "The picture shows at most %d queries and %d matches.",
            PICTURED_QUERIES,
            PICTURED_MATCHES,
        )
    rows = [matches[:PICTURED_MATCHES] for matches in results[:PICTURED_QUERIES]]
    across, down = _TILE[0] + _GAP, _TILE[1] + _CAPTION + _GAP
    sheet = Image.new(
        "RGB", ((len(rows[0]) + 1) * across + 3 * _GAP, len(rows) * down + _GAP), "white"
    )
    pen = ImageDraw.Draw(sheet)
    for row, matches in enumerate(rows):
        tiles = [(matches[0].query, "query"), *((m.gallery, f"{m.cosine:.3f}") for m in matches)]
        for column, (file, caption) in enumerate(tiles):
            x, y = _GAP + column * across + 2 * _GAP * (column > 0), _GAP + row * down
            sheet.paste(_tile(file), (x, y))
            pen.text((x + _TILE[0] / 2, y + _TILE[1] + _CAPTION / 2), caption, "black", anchor="mm")
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = SEARCH_SHEET
    with _PICTURE.open(path) as output:
        sheet.save(output, Image.registered_extensions()[path.suffix.lower()], exif=exif)


def _tile(file: str) -> Image.Image:
    try:
        return load_image(file).resize(_TILE)
    except DamagedImage as fault:  # saved embeddings may outlive their images
        logger.warning("Shown as grey: %s", fault)
        return Image.new("RGB", _TILE, "lightgrey")

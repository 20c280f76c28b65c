"""What a request keeps between commands: who is certain, the numbered guesses, and their sheet.

It lies in a folder that only its user can read, from the first command to the one that finishes
the request. One that is abandoned is deleted by the first request a day later.
"""

import json
import shutil
import time
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw

from reidbridge.data.crops import digest_of
from reidbridge.data.images import DamagedImage, load_image
from reidbridge.erasure.links import Key
from reidbridge.files import atomic_write, cache_folder, write_bytes

_SECONDS_KEPT = 24 * 3600
_TILE, _TILES_OF_A_GUESS, _GUESSES_ACROSS, _CAPTION, _GAP = (64, 128), 3, 6, 22, 12


class Guess(NamedTuple):
    """One picture, or the track or identity that it is part of."""

    keys: list[Key]
    likeness: float
    names: list[str]  # the likeliest first
    places: list[str]


class Pending:
    def __init__(self, request: Sequence[object]) -> None:
        root = cache_folder() / "forget"
        for folder in root.glob("*"):
            if folder.stat().st_mtime < time.time() - _SECONDS_KEPT:
                shutil.rmtree(folder, ignore_errors=True)
        self.folder = root / digest_of(ascii(request).encode())
        self.sheet, self._file = self.folder / "guesses.png", self.folder / "request.json"
        self.begun = self._file.exists()
        stored = json.loads(self._file.read_bytes()) if self.begun else {}
        self.certain: set[Key] = set(stored.get("certain", ()))
        self.guesses = [*map(Guess._make, stored.get("guesses", ()))]

    def save(self) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        content = {"certain": sorted(self.certain), "guesses": self.guesses}
        write_bytes(self._file, json.dumps(content).encode())

    def finish(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def draw_sheet(self) -> None:
        across, down = _TILES_OF_A_GUESS * _TILE[0] + _GAP, _TILE[1] + _CAPTION + _GAP
        rows = -(-len(self.guesses) // _GUESSES_ACROSS)
        sheet = Image.new("RGB", (_GUESSES_ACROSS * across + _GAP, rows * down), "white")
        pen = ImageDraw.Draw(sheet)
        for at, guess in enumerate(self.guesses):
            x, y = _GAP + at % _GUESSES_ACROSS * across, at // _GUESSES_ACROSS * down
            pen.text((x, y + 2), str(at + 1), "black", font_size=16)
            for column, name in enumerate(guess.names[:_TILES_OF_A_GUESS]):
                sheet.paste(_tile(name), (x + column * _TILE[0], y + _CAPTION))
        with atomic_write(self.sheet) as file:
            sheet.save(file, "PNG")


def _tile(name: str) -> Image.Image:
    try:
        return load_image(name).resize(_TILE)
    except DamagedImage:  # a gallery's row or a class may outlive its pictures
        return Image.new("RGB", _TILE, "lightgrey")

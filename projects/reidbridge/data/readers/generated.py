"""Drawn camera networks, for quick starts and tests that download nothing.

A person is an outfit and a build. A site has its own people, scenery and light, and each of its
cameras shifts that light, so a model trained on one site does worse on the next.
"""

from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from reidbridge.data.crops import Crop, Split
from reidbridge.data.readers.benchmarks import MarketLayout, register
from reidbridge.data.readers.folders import SPLIT_FOLDERS
from reidbridge.files import cache_folder, filled_once

_HEIGHT, _WIDTH = 96, 48
_DRAWING_VERSION = 1
Colour = tuple[int, ...]


class Scene(NamedTuple):
    seed: int
    wall: Colour
    light: tuple[float, float, float]  # gain per channel
    haze: float  # the share of grey in every pixel
    blur: float
    clutter: int  # patches of colour behind the person


SCENES = {
    "Plaza": Scene(1, (190, 185, 170), (1.0, 1.0, 1.0), 0.0, 0.3, 0),
    "Subway": Scene(2, (70, 110, 100), (0.75, 0.95, 0.7), 0.25, 0.9, 4),
    "Bazaar": Scene(3, (170, 110, 70), (1.15, 0.85, 0.6), 0.1, 0.5, 5),
    "Harbour": Scene(4, (110, 140, 190), (0.7, 0.85, 1.15), 0.35, 0.7, 2),
}


def write_site(
    folder: Path, scene: Scene, train: int = 60, test: int = 40, cameras: int = 3, shots: int = 3
) -> None:
    """Draw `train` and `test` people, `shots` times in each camera, in Market-1501's layout."""
    rng = np.random.default_rng(scene.seed)
    gains = np.array(scene.light) * rng.uniform(0.88, 1.12, (cameras, 3))
    for names in SPLIT_FOLDERS.values():
        (folder / names[0]).mkdir(parents=True, exist_ok=True)
    for identity in range(1, train + test + 1):
        person = _Person(rng)
        for camera, shot in np.ndindex(cameras, shots):
            split: Split = "train" if identity <= train else "gallery" if shot else "query"
            name = f"{identity:04}_c{camera + 1}_{shot:02}.jpg"
            photo = _photograph(person, scene, gains[camera], rng)
            photo.save(folder / SPLIT_FOLDERS[split][0] / name, quality=90)


def _colour(rng: np.random.Generator) -> Colour:
    return tuple(rng.integers(15, 241, 3).tolist())


class _Person:
    def __init__(self, rng: np.random.Generator) -> None:
        self.shirt, self.trim, self.trousers, self.bag = (_colour(rng) for _ in range(4))
        self.skin = tuple(int(rng.uniform(0.85, 1) * tone) for tone in (225, 180, 145))
        self.hair = (int(rng.integers(10, 110)),) * 3
        self.pattern = rng.choice(["plain", "stripes", "open", "band"])
        self.half_width = rng.uniform(8, 12)
        self.hem = rng.uniform(46, 58)
        self.has_bag = rng.random() < 0.5

    def draw(self, pen: ImageDraw.ImageDraw, rng: np.random.Generator) -> None:
        x, top = _WIDTH / 2 + rng.uniform(-4, 4), rng.uniform(1, 7)
        left, right, collar, hem = x - self.half_width, x + self.half_width, top + 16, self.hem
        for side in (-1, 1):
            foot = x + side * rng.uniform(3, 10)
            pen.line([x + side * 4, hem - 2, foot, 88], self.trousers, 8)
            pen.ellipse([foot - 5, 86, foot + 5, 92], (30, 30, 30))
            shoulder = x + side * self.half_width
            pen.line(
                [shoulder, collar + 2, shoulder + side * rng.uniform(1, 5), hem], self.shirt, 4
            )
        pen.rounded_rectangle([left, collar, right, hem], 3, self.shirt)
        if self.pattern == "stripes":
            for y in np.arange(collar + 4, hem - 2, 8):
                pen.rectangle([left, y, right, y + 3], self.trim)
        elif self.pattern == "open":
            pen.rectangle([x - 3, collar, x + 3, hem], self.trim)
        elif self.pattern == "band":
            pen.rectangle([left, collar + 8, right, collar + 18], self.trim)
        pen.ellipse([x - 6, top, x + 6, top + 15], self.skin)
        pen.chord([x - 6, top, x + 6, top + 13], 180, 360, self.hair)
        if self.has_bag:
            centre = rng.choice([left - 2, right + 2])
            pen.rectangle([centre - 4, hem - 10, centre + 4, hem + 5], self.bag)


def _photograph(
    person: _Person, scene: Scene, gain: np.ndarray, rng: np.random.Generator
) -> Image.Image:
    image = Image.new("RGB", (_WIDTH, _HEIGHT), scene.wall)
    pen = ImageDraw.Draw(image)
    for _ in range(scene.clutter):
        x, y, width, height = rng.uniform([-8, -8, 6, 10], [_WIDTH, _HEIGHT, 18, 36])
        pen.rectangle([x, y, x + width, y + height], _colour(rng))
    person.draw(pen, rng)
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(scene.blur)), np.float32)
    pixels = ((1 - scene.haze) * pixels + scene.haze * 128) * gain * rng.uniform(0.85, 1.15)
    return Image.fromarray(rng.normal(pixels, 4).clip(0, 255).astype(np.uint8))


class GeneratedSite(MarketLayout):
    scene: ClassVar[str]

    @classmethod
    def read(cls, root: Path, split: Split) -> list[Crop]:
        folder = cache_folder() / f"generated-v{_DRAWING_VERSION}" / cls.scene
        filled_once(folder, lambda partial: write_site(partial, SCENES[cls.scene]))
        return cls.read_split(folder, split)


for _scene in SCENES:
    register(type(f"Generated{_scene}", (GeneratedSite,), {"scene": _scene}))

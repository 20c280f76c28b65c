"""Finding and decoding image files."""

import io
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from reidbridge.errors import UserError

MAX_PIXELS = 64_000_000
MAX_FILE_BYTES = 512 * 2**20
SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".gif",
    ".ppm",
    ".pgm",
)
SEARCH_SHEET = "reidbridge search"  # the EXIF software of the pictures that it draws
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM")
EXEMPLAR = "site*/" + "[0-9a-f]" * 24 + ".*"  # as a run names them in its exemplars/
_OVERSHOOT = 0.25  # of white; resampling takes floats a little past both ends of their range


class DamagedImage(UserError):
    """A file that cannot be used as an image."""


def is_clutter(name: str) -> bool:
    """Whether a file or folder is one that operating systems and archivers leave behind."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def find_images(folder: Path) -> list[Path]:
    """Every image below `folder`, sorted, less the links to images that are found anyway."""
    links: list[Path] = []
    files: list[Path] = []
    for entry in _walk(folder):
        (links if entry.is_symlink() else files).append(Path(entry.path))
    real = {os.path.realpath(file) for file in files} if links else set()
    return sorted(files + [link for link in links if os.path.realpath(link) not in real])


def holds_images(child: Path) -> bool:
    """Whether `find_images` of the parent would take an image from this file or folder."""
    if is_clutter(child.name):
        return False
    if not child.is_dir():
        return child.name.lower().endswith(SUFFIXES)
    return _belongs(child, child.parent) and any(_walk(child))


def _walk(root: Path) -> Iterator[os.DirEntry[str]]:
    """Each folder is read once. Links come last, so that a folder keeps its own name."""
    waiting, seen = deque([root]), set()
    while waiting:
        folder = waiting.popleft()
        if (real := folder.resolve()) in seen:
            continue
        seen.add(real)
        with os.scandir(folder) as listing:
            children = sorted(listing, key=lambda child: child.name)
        for child in children:
            if is_clutter(child.name):
                continue
            if not child.is_dir():
                if child.name.lower().endswith(SUFFIXES):
                    yield child
            elif _belongs(path := folder / child.name, root):
                (waiting.append if child.is_symlink() else waiting.appendleft)(path)


def _belongs(folder: Path, root: Path) -> bool:
    """A run's exemplars are no part of the data around them, nor is what lies above a link."""
    if folder.name == "exemplars" and any(folder.glob(EXEMPLAR)):
        return False
    if not folder.is_symlink():
        return True
    real, above = folder.resolve(), (folder.parent, root, *root.absolute().parents)
    return not any(place.resolve().is_relative_to(real) for place in above)


def read_file(path: str | Path) -> bytes:
    """The bytes of an image file. Pipes and devices are refused, since reading could hang."""
    file = Path(path)
    try:
        if not file.is_file():
            raise DamagedImage(f"{path}: no such file")
        if file.stat().st_size > MAX_FILE_BYTES:
            raise DamagedImage(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MB")
        return file.read_bytes()
    except OSError as error:
        raise DamagedImage(f"{path}: {error.strerror}") from error


def decode(content: bytes, path: str | Path) -> Image.Image:
    """The RGB picture that a viewer shows for a file's content."""
    too_large = f"more pixels than the limit of {MAX_PIXELS:,}"
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            cause = too_large
        elif is_search_sheet(image):
            cause = "the results of a search, not a crop"
        else:
            return to_rgb(image)
    except Image.DecompressionBombError:
        cause = too_large
    except Image.UnidentifiedImageError:
        cause = "empty, or not an image"
    except Exception as error:  # each of Pillow's decoders raises its own kinds
        cause = str(error)
    raise DamagedImage(f"{path}: {cause}")


def is_search_sheet(image: Image.Image) -> bool:
    return image.getexif().get(ExifTags.Base.Software) == SEARCH_SHEET


def load_image(path: str | Path) -> Image.Image:
    return decode(read_file(path), path)


def to_rgb(image: Image.Image) -> Image.Image:
    """A copy that is upright, of 8 bits, and with any transparency laid over white."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _eight_bits(grey: np.ndarray) -> np.ndarray:
    """Deep pixels do not say which value is white: it is the least usual one that holds them."""
    whites, slack = ((1, 255), _OVERSHOOT) if grey.dtype.kind == "f" else ((255, 65535), 0)
    low, high = grey.min(), grey.max()
    for white in whites:
        if low >= -slack * high and high <= (1 + slack) * white:
            return (grey / (white / 255)).round().clip(0, 255).astype(np.uint8)
    raise DamagedImage(
        f"{grey.dtype.name} pixels from {low:g} to {high:g} have no known black and white. "
        f"Scale them to 0-{whites[0]} or 0-{whites[1]}."
    )

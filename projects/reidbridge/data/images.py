"""Finding and decoding image files."""

import io
import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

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
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM")


class DamagedImage(UserError):
    """A file that cannot be used as an image."""


def is_clutter(name: str) -> bool:
    """Whether a file or folder is one that operating systems and archivers leave behind."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def find_images(folder: Path) -> list[Path]:
    """Every image below `folder`, sorted. Links are followed, except back up the tree."""
    return sorted(_walk(folder, ()))


def _walk(folder: Path, above: tuple[Path, ...]) -> list[Path]:
    real = folder.resolve()
    if real in above:
        return []
    found = []
    with os.scandir(folder) as children:
        for child in children:
            if is_clutter(child.name):
                continue
            if child.is_dir():
                found += _walk(folder / child.name, (*above, real))
            elif child.name.lower().endswith(SUFFIXES):
                found.append(folder / child.name)
    return found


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
        if image.width * image.height <= MAX_PIXELS:
            return to_rgb(image)
        cause = too_large
    except Image.DecompressionBombError:
        cause = too_large
    except Image.UnidentifiedImageError:
        cause = "empty, or not an image"
    except Exception as error:  # each of Pillow's decoders raises its own kinds
        cause = str(error)
    raise DamagedImage(f"{path}: {cause}")


def load_image(path: str | Path) -> Image.Image:
    return decode(read_file(path), path)


def to_rgb(image: Image.Image) -> Image.Image:
    """Turn upright, scale 16-bit grey, and lay any transparency over white."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")

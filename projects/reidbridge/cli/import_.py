"""Take a tracker's re-ID model: an ONNX file, or a Torchreid checkpoint."""

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING

from reidbridge.errors import UserError, printable

if TYPE_CHECKING:
    from reidbridge.deploy.feeds import Feed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE")
    add("--from", dest="tracker", type=str.lower, choices=("boxmot", "ultralytics"))
    for name in ("--mean", "--std"):
        add(
            name,
            type=float,
            nargs=3,
            metavar=("R", "G", "B"),
            help="instead of --from: the model takes (pixel - mean) / std, of pixels in 0-255",
        )
    add("--bgr", action="store_true", help="with --mean and --std: it takes blue first")
    add("-o", "--output", type=Path, required=True, metavar="MODEL.onnx")


def run(args: argparse.Namespace) -> None:
    from reidbridge.deploy.importers import import_model

    print(printable("\n".join(import_model(args.file.expanduser(), _feed(args), args.output))))


def _feed(args: argparse.Namespace) -> "Feed | None":
    from reidbridge.deploy import feeds

    if not (args.mean or args.std or args.bgr):
        return feeds.FEEDS.get(args.tracker)
    if args.tracker or not (args.mean and args.std):
        raise UserError("Give either --from, or both --mean and --std, with or without --bgr.")
    if not all(map(math.isfinite, args.mean + args.std)) or min(args.std) <= 0:
        raise UserError("--mean takes three numbers, and --std three above 0.")
    white = 255 if max(args.std) < 1 else 1  # as torchvision writes them, for pixels in 0-1
    if white > 1 and max(args.mean) > 1:
        raise UserError("--mean is for pixels in 0-255, and --std for 0-1. Give both in one unit.")
    offset, scale = (
        tuple(round(white * value, 6) for value in given) for given in (args.mean, args.std)
    )
    return feeds.Feed("custom", offset, scale, "bilinear", colours="BGR" if args.bgr else "RGB")

"""Carry a stored gallery into a newer model's space, without its images."""

import argparse
from pathlib import Path

from reidbridge.cli.arguments import (
    add_batch_size_argument,
    add_device_argument,
    add_import_argument,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("old", type=Path, metavar="OLD_CHECKPOINT", help="the model that embedded the gallery")
    add("new", type=Path, metavar="NEW_CHECKPOINT", help="each a .pth or .onnx file, or a run")
    add("gallery", type=Path, metavar="GALLERY.npz")
    add(
        "--images",
        type=Path,
        nargs="+",
        action="extend",
        required=True,
        help="files, folders or manifests of any people, best from the gallery's cameras",
    )
    add("-o", "--output", type=Path, required=True, metavar="NEW.npz")
    add_import_argument(parser)
    add_device_argument(parser)
    add_batch_size_argument(parser)


def run(args: argparse.Namespace) -> None:
    from reidbridge.deploy.embedder import Embedder
    from reidbridge.deploy.migration import migrate

    old, new = (
        Embedder(model, device=args.device, batch_size=args.batch_size)
        for model in (args.old, args.new)
    )
    print("\n".join(migrate(old, new, args.gallery, args.images, args.output)))

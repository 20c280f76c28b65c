"""Arguments that several commands share."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path

from reidbridge.errors import UserError


def add_import_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module or .py file that registers your own parts; may be repeated",
    )


def import_modules(names: Sequence[str]) -> None:
    """Import users' modules, by name from the working folder or by the path of a .py file."""
    for name in names:
        path = Path(name).absolute()
        folder, module = (path.parent, path.stem) if path.suffix == ".py" else (Path.cwd(), name)
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise UserError(
                f"--import {name}: {error}. Give a module's name, or the path of a .py file."
            ) from error


def add_checkpoint_argument(parser: argparse.ArgumentParser, forms: str = "a .pth file") -> None:
    parser.add_argument("checkpoint", type=Path, metavar="CHECKPOINT", help=f"{forms} or a run")
    add_import_argument(parser)


def add_embedder_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoint_argument(parser, "a .pth or .onnx file")
    add_device_argument(parser)
    add_batch_size_argument(parser)


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="cuda", help="default: a GPU if there is one")


def add_batch_size_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--batch-size", type=positive, default=64, metavar="N")


def add_outputs_argument(parser: argparse.ArgumentParser, forms: str) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help=f"{forms}; may be repeated",
    )


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)

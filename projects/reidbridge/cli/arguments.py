"""Arguments that several commands share."""

import argparse
import importlib
import re
import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from reidbridge.errors import UserError

if TYPE_CHECKING:
    from reidbridge.deploy.embedder import Embedder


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


def embedder_of(args: argparse.Namespace) -> "Embedder":
    from reidbridge.deploy.embedder import Embedder

    return Embedder(args.checkpoint, device=args.device, batch_size=args.batch_size)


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


def add_recording_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--camera", metavar="NAME", help="default: each recording is a camera of its own")
    add("--start", type=moment, metavar="TIME", help="of the first frame: 2027-01-31T08:00")
    add("--class", dest="category", metavar="NAME_OR_NUMBER", help="default: people")
    add("-o", "--output", type=Path, required=True, metavar="SITE")


def moment(text: str) -> datetime:
    """A date and a time of day in any usual spelling, unless it can be read in two ways."""
    from dateutil import parser

    year_first = re.match(r"\s*\d{4}", text)
    orders = [(False, True)] if year_first else [(False, False), (True, False)]
    try:
        readings = {
            parser.parse(
                text,
                default=datetime(year, 1 + year % 2, 1 + year % 2, year % 2),
                dayfirst=day,
                yearfirst=first,
            )
            for day, first in orders
            for year in (2000, 2001)  # which shows what the text leaves out
        }
    except (ValueError, OverflowError) as error:
        raise argparse.ArgumentTypeError(f"{text!r} is no time such as 2027-01-31T08:00") from error
    if len(readings) > 1:
        raise argparse.ArgumentTypeError(
            f"{text!r} is incomplete, or its day and month could be swapped. Write 2027-01-31T08:00"
        )
    return readings.pop()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)

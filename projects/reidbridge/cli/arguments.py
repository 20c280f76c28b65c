"""Arguments that several commands share."""

import argparse
from pathlib import Path

from reidbridge.deploy import Embedder


def add_import_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module or .py file that registers your own parts; may be repeated",
    )


def add_checkpoint_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, metavar="CHECKPOINT", help="a .pth file or a run")
    add_import_argument(parser)


def add_embedder_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoint_argument(parser)
    parser.add_argument("--device", default="cuda", help="default: a GPU if there is one")
    parser.add_argument("--batch-size", type=positive, default=64, metavar="N")


def embedder_from(args: argparse.Namespace) -> Embedder:
    return Embedder(args.checkpoint, device=args.device, batch_size=args.batch_size)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)

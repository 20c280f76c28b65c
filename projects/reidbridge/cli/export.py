"""Write a model for ONNX runtimes, a tracker, or stock fast-reid."""

import argparse
from pathlib import Path

from reidbridge.cli.arguments import add_checkpoint_argument
from reidbridge.errors import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoint_argument(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="FILE",
        help="F.onnx; for fastreid F.pth, with F.yaml written beside it",
    )
    targets = ("onnx", "ultralytics", "boxmot", "fastreid")
    parser.add_argument("--for", dest="target", choices=targets, default="onnx")


def run(args: argparse.Namespace) -> None:
    from reidbridge.deploy.exporters import EXPORTERS

    print(printable("\n".join(EXPORTERS[args.target](args.checkpoint, args.output))))

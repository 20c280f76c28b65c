"""Write a model for ONNX runtimes, a tracker, or stock fast-reid."""

import argparse
from pathlib import Path

from reidbridge.cli.arguments import add_checkpoint_argument
from reidbridge.errors import UserError, printable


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
    parser.add_argument(
        "--int8",
        type=Path,
        nargs="+",
        metavar="IMAGES",
        help="round an ONNX export to 8 bits for a CPU, calibrated on these crops of your cameras",
    )


def run(args: argparse.Namespace) -> None:
    if args.int8 and args.target == "fastreid":
        raise UserError("--int8 is for ONNX files, which fast-reid does not read.")

    from reidbridge.deploy.exporters.measured import in_its_run, last_site
    from reidbridge.deploy.exporters.onnx_graph import export_onnx
    from reidbridge.deploy.exporters.stock import export_fastreid
    from reidbridge.deploy.feeds import FEEDS
    from reidbridge.people.answered import answered_sites

    if args.target == "fastreid":
        lines = export_fastreid(args.checkpoint, args.output)
    else:
        lines = export_onnx(FEEDS[args.target], args.checkpoint, args.output, args.int8 or ())
    model = args.checkpoint.expanduser()
    across = [site.threshold(model) for site in answered_sites(in_its_run(model).cfg)]
    print(printable("\n".join(filter(None, [*lines, *across, last_site(model).advice]))))

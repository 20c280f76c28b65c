"""Write RUN_DIR/report.html, for a finished run or one in progress."""

import argparse
from pathlib import Path

from reidbridge.cli.arguments import add_import_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_dir", type=Path, metavar="RUN_DIR")
    parser.add_argument("--no-photos", action="store_true", help="leave out all pictures of people")
    add_import_argument(parser)


def run(args: argparse.Namespace) -> None:
    from reidbridge.report.page import write_report

    print(f"Wrote {write_report(args.run_dir, photos=not args.no_photos)}.")

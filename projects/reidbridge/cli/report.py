"""Write RUN_DIR/report.html, for a finished run or one in progress."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_dir", type=Path, metavar="RUN_DIR")
    parser.add_argument("--no-photos", action="store_true", help="leave out all pictures of people")


def run(args: argparse.Namespace) -> None:
    from reidbridge.report.page import write_report

    print(f"Wrote {write_report(args.run_dir, photos=not args.no_photos)}.")

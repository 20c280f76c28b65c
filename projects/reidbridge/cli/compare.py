"""Tabulate runs, with the mean and deviation of those that differ only in SEED."""

import argparse
from pathlib import Path

from reidbridge.cli.arguments import add_outputs_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN")
    parser.add_argument("--names", nargs="+", default=(), metavar="NAME", help="one for each row")
    parser.add_argument(
        "--baseline", metavar="NAME_OR_ROW", help="add each row's gain on it, over shared seeds"
    )
    add_outputs_argument(parser, "also a .md, .csv or .tex table, or a .html page with the curves")


def run(args: argparse.Namespace) -> None:
    from reidbridge.report.comparison import Comparison
    from reidbridge.report.tables import as_text, writer_for

    writers = {output: writer_for(output) for output in args.output}
    comparison = Comparison(args.runs, args.names, args.baseline)
    print(as_text(comparison))
    for output, write in writers.items():
        write(comparison)
        print(f"Wrote {output}.")

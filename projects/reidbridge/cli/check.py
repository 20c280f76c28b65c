"""Say what a folder, manifest or data set holds, and what is wrong with it."""

import argparse

from reidbridge.cli.arguments import add_import_argument
from reidbridge.errors import UserError, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", metavar="DATA", help="a folder, a CSV manifest or a registered name"
    )
    parser.add_argument(
        "--unlabelled", action="store_true", help="read it as DATASETS.TARGETS would"
    )
    add_import_argument(parser)


def run(args: argparse.Namespace) -> None:
    from tabulate import tabulate

    from reidbridge.data.readers.catalog import Entry
    from reidbridge.data.summary import survey

    found = survey(Entry(args.data), labelled=not args.unlabelled)
    if found.counts:
        print(tabulate(found.counts, "keys"), end="\n\n")
    for note in found.notes:
        print(printable(note))
    if found.faults:
        raise UserError("\n".join(dict.fromkeys(found.faults)))
    print("Nothing here stops a run.")

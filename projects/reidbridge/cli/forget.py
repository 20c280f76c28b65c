"""Show what runs and galleries hold of one person, and with --yes remove it."""

import argparse
from contextlib import nullcontext
from pathlib import Path

from reidbridge.cli.arguments import add_device_argument, add_import_argument
from reidbridge.errors import UserError, printable

_LEAST_LIKENESS = 5.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("places", type=Path, nargs="+", metavar="RUN_OR_GALLERY")
    add(
        "--like",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="IMAGES",
        help="a few crops of the person, best from several cameras",
    )
    add("--identity", metavar="NAME", help="their identity at a labelled site")
    add("--site", metavar="ENTRY", help="that site, if several have the identity")
    add(
        "--likeness",
        type=float,
        default=_LEAST_LIKENESS,
        metavar="SCORE",
        help="the least that counts as them; lower takes more (default: %(default)s)",
    )
    add(
        "--model",
        type=Path,
        action="append",
        default=[],
        metavar="CHECKPOINT",
        help="the model of a gallery whose run is not named; may be repeated",
    )
    add("--yes", action="store_true", help="remove what is shown")
    add_device_argument(parser)
    add_import_argument(parser)


def run(args: argparse.Namespace) -> None:
    if not args.like and args.identity is None:
        raise UserError("Say who is to be forgotten, with --like IMAGES or --identity NAME.")
    if args.site and args.identity is None:
        raise UserError("--site has no effect without --identity.")
    if not args.likeness >= 1:
        raise UserError("--likeness must be 1 or more: half of all strangers score above 0.")

    from reidbridge import parts  # noqa: F401  (the loss heads that checkpoints name)
    from reidbridge.erasure.request import Places, Request, person_from

    places = Places(args.places)
    with places.claimed() if args.yes else nullcontext():
        person = person_from(args.like, args.identity, args.site, args.likeness, places)
        request = Request(places, person, args.model, args.device)
        if not (person.pictures or person.names or request.found):
            raise UserError(
                f"No labelled site of these runs has the identity {args.identity}"
                f"{f' in {args.site}' if args.site else ''}, or it is erased already.\n"
                "Check its spelling, or give pictures with --like."
            )
        print(printable("\n".join(request.describe())))
        places.warn_of_earlier_runs()
        if not request.found:
            print("Nothing of this person was found.")
        elif args.yes:
            request.carry_out()
            print("Removed. The network's weights, and the person's own crops, are as they were.")
        else:
            print("Nothing was changed. Add --yes to remove this.")

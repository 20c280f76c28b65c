"""Show what runs, sites and galleries hold of one person, and with --yes remove it."""

import argparse
import re
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from reidbridge.cli.arguments import add_device_argument, add_import_argument
from reidbridge.errors import UserError, printable, some

if TYPE_CHECKING:
    from reidbridge.erasure.request import Request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("places", type=Path, nargs="+", metavar="RUN_SITE_OR_GALLERY")
    add(
        "--like",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="IMAGES",
        help="crops of the person, or their folder; best from several cameras",
    )
    add("--identity", metavar="NAME", help="their identity in labelled data")
    add("--site", metavar="ENTRY", help="that data, if several entries have the identity")
    add("--likeness", type=float, metavar="SCORE", help="the least that makes a guess; default: 4")
    add("--guesses", metavar="none|all|1,4,7", help="which of the numbered guesses are the person")
    add(
        "--model",
        type=Path,
        action="append",
        default=[],
        metavar="MODEL",
        help="a model for a site, or for a gallery whose run is not named; may be repeated",
    )
    add("--yes", action="store_true", help="remove what is certain")
    add_device_argument(parser)
    add_import_argument(parser)


def run(args: argparse.Namespace) -> None:
    if not args.like and args.identity is None:
        raise UserError("Say who is to be forgotten, with --like IMAGES or --identity NAME.")
    if args.site and args.identity is None:
        raise UserError("--site has no effect without --identity.")
    if args.likeness is not None and not args.likeness >= 1:
        raise UserError("--likeness must be 1 or more: half of all strangers score above 0.")
    decided, numbers = args.guesses is not None, _numbers(args.guesses or "none")

    from reidbridge import parts  # noqa: F401  (the loss heads that checkpoints name)
    from reidbridge.erasure.likeness import USUAL_LIKENESS
    from reidbridge.erasure.request import Places, Request, Who

    places = Places(args.places)
    with places.claimed() if args.yes else nullcontext():
        request = Request(places, Who(args.like, args.identity, args.site), args.model, args.device)
        # A decision is about the guesses that were shown, so those are not looked for again.
        if not decided or (numbers != [] and not request.pending.guesses):
            request.guess(args.likeness or USUAL_LIKENESS)
        if decided:
            request.decide(numbers)
        print(printable("\n".join(request.describe())))
        request.warn_of(places.earlier_runs())
        if args.yes:
            request.carry_out()
            print("That is removed. The networks' weights are as they were.")
        else:
            print("Nothing was changed. Add --yes to remove that.")
        _conclude(request, decided, args.yes)


def _numbers(text: str) -> list[int] | None:
    """None stands for all."""
    words = re.findall(r"[^\s,;]+", text.lower())
    if words in (["all"], ["none"]):
        return None if words == ["all"] else []
    if not words or not all(map(str.isdecimal, words)):
        raise UserError(f"--guesses takes none, all, or numbers such as 1,4,7, not {text!r}.")
    return [*map(int, words)]


def _conclude(request: "Request", decided: bool, removed: bool) -> None:
    pending = request.pending
    faults = [f"{path} was not searched: {why}." for path, why in request.unsearched.items()]
    if pending.guesses and not decided:
        pending.save()
        pending.draw_sheet()
        for number, guess in enumerate(pending.guesses, 1):
            title = f"Guess {number}, of likeness {guess.likeness:.1f}, in {some(guess.places)}"
            print(printable(f"{title}: {some(guess.names, 3)}"))
        faults.append(
            f"{len(pending.guesses):,} guesses are undecided: look at {pending.sheet}.\n"
            "Give the same command with --yes and --guesses none, all, or numbers such as 1,4,7."
        )
    if faults:
        raise UserError("\n".join(["The request is not finished.", *faults]))
    if removed:
        pending.finish()

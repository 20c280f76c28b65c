"""The ``reidbridge`` command. Each command imports what it uses only when it runs."""

import argparse
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version

from termcolor import colored

from reidbridge.cli import (
    check,
    compare,
    crop,
    embed,
    export,
    forget,
    import_,
    link,
    migrate,
    report,
    review,
    search,
    track,
    train,
)
from reidbridge.cli.arguments import import_modules
from reidbridge.errors import Interrupted, UserError, printable
from reidbridge.logs import log_to_terminal

_COMMANDS = (
    *(track, crop, check, import_, link, review, train, report, compare),
    *(export, embed, search, migrate, forget),
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    parser = argparse.ArgumentParser(
        "reidbridge", description="Person re-ID on new camera networks."
    )
    parser.add_argument("--version", action="version", version=version("reidbridge"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        name, summary = command.__name__.rpartition(".")[2].rstrip("_"), command.__doc__
        subparser = commands.add_parser(name, help=summary, description=summary)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    args, unknown = parser.parse_known_args(argv)
    # argparse takes one run of KEY VALUE words; flags may stand between them.
    if unknown and (args.run is not train.run or any(word.startswith("--") for word in unknown)):
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    args.more_opts = unknown
    log_to_terminal()
    try:
        import_modules(getattr(args, "imports", []))
        args.run(args)
    except (UserError, OSError) as fault:
        print(colored("error:", "red"), printable(str(fault)), file=sys.stderr)
        return 1
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        return stop.exit_code
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0

"""Group a site's tracks into people, and write SITE/people.csv and SITE/people.html."""

import argparse
from pathlib import Path

from reidbridge.cli.arguments import add_embedder_arguments, embedder_of
from reidbridge.errors import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_embedder_arguments(parser)
    parser.add_argument("site", type=Path, metavar="SITE")


def run(args: argparse.Namespace) -> None:
    from reidbridge.people.census import PAGE, ROSTER, take_census
    from reidbridge.people.tracks import site_of

    site = site_of(args.site)
    print(take_census(site, embedder_of(args)) or "0 people: the site has no tracks.")
    print(printable(f"Wrote {site / ROSTER} and {site / PAGE}."))

"""Serve a page that asks who is who, and add the answers to SITE/answers.csv."""

import argparse

from reidbridge.cli import link
from reidbridge.cli.arguments import embedder_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    link.add_arguments(parser)
    parser.add_argument("--port", type=int, default=0, metavar="N", help="default: a free one")


def run(args: argparse.Namespace) -> None:
    from reidbridge.people.review.server import listen, server_for
    from reidbridge.people.review.session import Session
    from reidbridge.people.tracks import site_of

    site = site_of(args.site)
    with listen(args.port) as listener:
        server, address = server_for(Session(site, embedder_of(args)), listener)
        print(f"Open {address}\nEach answer is saved at once. Ctrl-C stops.", flush=True)
        server.serve_forever()
    print("reidbridge link and reidbridge train use the answers.")

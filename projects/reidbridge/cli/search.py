"""Find each query's best matches in a gallery, or among a site's tracks."""

import argparse
from pathlib import Path

from reidbridge.cli.arguments import (
    add_embedder_arguments,
    add_outputs_argument,
    embedder_of,
    positive,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_embedder_arguments(parser)
    for side in ("--gallery", "--query"):
        parser.add_argument(
            side,
            type=Path,
            nargs="+",
            action="extend",
            required=True,
            help="images, folders, sites, manifests or .npz files",
        )
    parser.add_argument("--top", type=positive, default=10, metavar="K", help="matches per query")
    add_outputs_argument(parser, "a .csv, or a .png or .jpg picture, instead of the table")


def run(args: argparse.Namespace) -> None:
    from reidbridge.data.readers.manifest import manifest_of
    from reidbridge.deploy.embeddings import Embeddings
    from reidbridge.deploy.search import as_table, output_for, search
    from reidbridge.people.search import search_site

    writers = {output: output_for(output) for output in args.output}
    embedder = embedder_of(args)
    query, site = Embeddings.of_sources(embedder, args.query), args.gallery[0].expanduser()
    if len(args.gallery) == 1 and manifest_of(site) != site:
        results = search_site(site, embedder, query, args.top)
    else:
        gallery = Embeddings.of_sources(embedder, args.gallery)
        results = search(query, gallery, args.top)
    for output, write in writers.items():
        write(results, output)
        print(f"Wrote {output}.")
    if not args.output:
        print(as_table(results))

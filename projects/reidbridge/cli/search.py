"""Find each query's best matches in a gallery."""

import argparse
from pathlib import Path

from reidbridge.cli.arguments import add_embedder_arguments, add_outputs_argument, positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_embedder_arguments(parser)
    for side in ("--gallery", "--query"):
        parser.add_argument(
            side,
            type=Path,
            nargs="+",
            action="extend",
            required=True,
            help="images, folders, manifests or .npz files",
        )
    parser.add_argument("--top", type=positive, default=10, metavar="K", help="matches per query")
    add_outputs_argument(parser, "a .csv, or a .png or .jpg picture, instead of the table")


def run(args: argparse.Namespace) -> None:
    from reidbridge.deploy.embedder import Embedder
    from reidbridge.deploy.embeddings import Embeddings
    from reidbridge.deploy.search import as_table, output_for, search

    writers = {output: output_for(output) for output in args.output}
    embedder = Embedder(args.checkpoint, device=args.device, batch_size=args.batch_size)
    query, gallery = (Embeddings.of_sources(embedder, side) for side in (args.query, args.gallery))
    results = search(query, gallery, args.top, embedder.runtime.device)
    for output, write in writers.items():
        write(results, output)
        print(f"Wrote {output}.")
    if not args.output:
        print(as_table(results))

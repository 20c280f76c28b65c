"""Write the embeddings of images to a .npz file."""

import argparse
from pathlib import Path

from reidbridge.cli.arguments import add_embedder_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_embedder_arguments(parser)
    parser.add_argument(
        "images", nargs="+", type=Path, metavar="IMAGES", help="files, folders or manifests"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="F.npz")


def run(args: argparse.Namespace) -> None:
    from reidbridge.deploy.embedder import Embedder
    from reidbridge.deploy.embeddings import EMBEDDING_FILE, Embeddings

    EMBEDDING_FILE.check(args.output)
    embeddings = Embeddings.of_images(
        Embedder(args.checkpoint, device=args.device, batch_size=args.batch_size), args.images
    )
    embeddings.save(args.output)
    count, width = embeddings.rows.shape
    print(f"Wrote {count:,} embeddings of {width} numbers to {args.output}.")

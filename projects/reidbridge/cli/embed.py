"""Add the embeddings of images to a .npz gallery."""

import argparse
from pathlib import Path

from reidbridge.cli.arguments import add_embedder_arguments, embedder_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_embedder_arguments(parser)
    parser.add_argument(
        "images", nargs="+", type=Path, metavar="IMAGES", help="files, folders or manifests"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="F.npz")


def run(args: argparse.Namespace) -> None:
    from reidbridge.deploy.embeddings import Embeddings, rows_to_keep, usable_images

    embedder = embedder_of(args)
    crops = usable_images(args.images)
    rows_to_keep(args.output, embedder.model_id, [crop.digest for crop in crops])  # before the work
    count, width = Embeddings.of_crops(embedder, crops).add_to(args.output).rows.shape
    others = f" It holds {count:,} in all." if count > len(crops) else ""
    print(f"Wrote {len(crops):,} embeddings of {width} numbers to {args.output}.{others}")

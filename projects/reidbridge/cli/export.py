"""Write a model for ONNX runtimes or for stock fast-reid."""

import argparse
import shlex
from pathlib import Path

from reidbridge.cli.arguments import add_checkpoint_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoint_argument(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="FILE",
        help="F.onnx; for fastreid F.pth, with F.yaml written beside it",
    )
    parser.add_argument("--for", dest="target", choices=("onnx", "fastreid"), default="onnx")


def run(args: argparse.Namespace) -> None:
    (_onnx if args.target == "onnx" else _fastreid)(args.checkpoint, args.output)


def _onnx(checkpoint: Path, output: Path) -> None:
    from reidbridge.deploy import export
    from reidbridge.deploy.network import Network

    export.ONNX_FILE.check(output)
    network = Network(checkpoint)
    difference = export.export_onnx(network, output)
    height, width = network.resize.output_size
    print(f"Wrote {output}. In onnxruntime it differs from Embedder by at most {difference:.1e}.")
    print(
        f"images: [batch, 3, {height}, {width}] float32, RGB, 0-255, resized with Pillow's bicubic"
    )
    print(f"embeddings: [batch, {network.width}] float32, unit length")


def _fastreid(checkpoint: Path, output: Path) -> None:
    from reidbridge.deploy import export
    from reidbridge.deploy.network import Network

    config = output.with_suffix(".yaml")
    export.STOCK_WEIGHTS.check(output)
    export.STOCK_CONFIG.check(config)
    caveats = export.export_fastreid(Network(checkpoint), output, config)
    print(f"Wrote {output} and {config}.")
    if not caveats:
        print("Stock fast-reid gives the same embeddings, before they are scaled to unit length.")
        return
    print(f"Its embeddings and scores differ from the checkpoint's: {'; and '.join(caveats)}.")
    print("docs/deployment.md gives measured differences, and ONNX is exact. To score this export:")
    quoted = shlex.quote(str(config))
    print(f"  reidbridge train --eval-only --config-file {quoted} DATASETS.TESTS DATA")

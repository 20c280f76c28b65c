"""Cut the tracked people of one recording into crops, and add them to SITE/crops.csv."""

import argparse
from pathlib import Path

from reidbridge.errors import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, metavar="VIDEO_OR_FRAMES")
    parser.add_argument(
        "--tracks",
        type=Path,
        required=True,
        metavar="FILE_OR_FOLDER",
        help="a MOTChallenge, CVAT or BoxMOT file, or Ultralytics' labels folder",
    )
    parser.add_argument(
        "--camera", metavar="NAME", help="default: the recording is a camera of its own"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="SITE")


def run(args: argparse.Namespace) -> None:
    from reidbridge.footage.site import add_recording

    print(printable(add_recording(args.recording, args.tracks, args.output, args.camera)))

"""Cut the tracked people of one recording into crops, and add them to SITE/crops.csv."""

import argparse
from pathlib import Path

from reidbridge.cli.arguments import add_recording_arguments, positive
from reidbridge.errors import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, metavar="VIDEO_OR_FRAMES")
    parser.add_argument(
        "--tracks",
        type=Path,
        required=True,
        metavar="FILE_OR_FOLDER",
        help="a table of boxes, or the folder that Ultralytics or DeepStream wrote",
    )
    add_recording_arguments(parser)
    add = parser.add_argument
    add("--stride", type=positive, default=1, metavar="N", help="the tracker saw every Nth frame")
    found = "default: as the pictures show"
    add("--offset", type=int, metavar="N", help=f"frames to add to the tracks' numbers; {found}")
    add("--boxes", choices=("sizes", "corners", "centres"), help=f"a table's four numbers; {found}")


def run(args: argparse.Namespace) -> None:
    from reidbridge.footage.boxes import Reading
    from reidbridge.footage.site import add_recording

    reading = Reading(args.camera, args.category, args.offset, args.stride, args.boxes, args.start)
    print(printable(add_recording(args.recording, args.tracks, args.output, reading)))

"""Detect and track the people in raw video, and add their crops to a site."""

import argparse
from functools import cache
from pathlib import Path

from reidbridge.cli.arguments import add_device_argument, add_recording_arguments
from reidbridge.errors import UserError, printable

DETECTOR = "facebook/detr-resnet-50"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("recordings", type=Path, nargs="+", metavar="VIDEO")
    add_recording_arguments(parser)
    add("--detector", default=DETECTOR, metavar="NAME", help=f"of the Hub; default: {DETECTOR}")
    add_device_argument(parser)


def run(args: argparse.Namespace) -> None:
    if args.start and args.camera and len(args.recordings) > 1:
        raise UserError("One camera's recordings cannot share a --start. Track them one by one.")
    try:
        from reidbridge.footage.tracking import Detector, track_recording
    except ImportError as error:
        raise UserError(
            f'track needs the extra video ({error}).\nIn the clone, run: pip install -e ".[video]"'
        ) from error
    from reidbridge.footage.boxes import Reading
    from reidbridge.footage.recordings import DamagedRecording
    from reidbridge.footage.site import Clip

    reading = Reading(args.camera, offset=0, boxes="sizes", start=args.start)
    settings, faults = (args.detector, args.category), []
    detector = cache(lambda: Detector(args.detector, args.category, args.device))
    for footage in args.recordings:
        try:
            said = track_recording(Clip(footage, args.output, reading), detector, settings)
            print(printable(said), flush=True)
        except DamagedRecording as fault:  # which must not hold up the others
            faults.append(str(fault))
    if faults:
        raise UserError("\n".join(faults))

"""Ultralytics' BoT-SORT on PETS 2009 S2.L1. Run it where ultralytics, lap and motmetrics are.

The annotated boxes stand in for a detector. Their identities are read for scoring only.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import cv2
import motmetrics
import numpy as np
from ultralytics.engine.results import Boxes
from ultralytics.trackers import BOTSORT
from ultralytics.utils import YAML, IterableSimpleNamespace, ops
from ultralytics.utils.checks import check_yaml
from ultralytics.utils.metrics import bbox_ioa

CONFIDENCE, LEAST_OVERLAP = 0.9, 0.5


def annotated(path: Path) -> list[np.ndarray]:
    """For each frame [people, 5]: two corners and the identity."""
    frames = []
    for frame in ElementTree.parse(path).iter("frame"):
        people = list(frame.iter("object"))
        boxes = [[float(p[0].attrib[key]) for key in ("xc", "yc", "w", "h")] for p in people]
        names = [int(person.attrib["id"]) for person in people]
        frames.append(np.column_stack([ops.xywh2xyxy(np.array(boxes)), names]))
    return frames


def tracked(
    video: Path, truth: list[np.ndarray], wanted: range, settings: dict
) -> Iterator[tuple[int, np.ndarray, tuple[int, int]]]:
    """Each wanted frame's number, its [tracks, 5] corners and track, and its height and width."""
    defaults = YAML.load(check_yaml("botsort.yaml")) | {"gmc_method": None, "device": "cpu"}
    tracker, capture = (
        BOTSORT(IterableSimpleNamespace(**defaults | settings)),
        cv2.VideoCapture(video),
    )
    for number in range(wanted.stop):
        image = capture.read()[1]
        if number in wanted:
            corners, size = truth[number][:, :4], image.shape[:2]
            rest = np.tile([CONFIDENCE, 0], (len(corners), 1))
            found = tracker.update(Boxes(np.hstack([corners, rest]), size), image)
            yield number, found.reshape(-1, 8)[:, :5], size


def write_labels(video: Path, truth: list[np.ndarray], folder: Path) -> None:
    """The first half's tracks, as save_txt writes them."""
    folder.mkdir(parents=True)
    for number, found, (height, width) in tracked(video, truth, range(len(truth) // 2), {}):
        boxes = ops.xyxy2xywhn(found[:, :4], width, height)
        rows = np.column_stack([np.zeros(len(found)), boxes, found[:, 4]])
        np.savetxt(folder / f"{video.stem}_{number + 1}.txt", rows, "%g")


def score(video: Path, truth: list[np.ndarray], every: int, settings: dict) -> str:
    events, second_half = motmetrics.MOTAccumulator(), range(len(truth) // 2, len(truth), every)
    for number, found, _ in tracked(video, truth, second_half, settings):
        overlaps = bbox_ioa(truth[number][:, :4], found[:, :4], iou=True)
        costs = np.where(overlaps < LEAST_OVERLAP, np.nan, 1 - overlaps)
        events.update(truth[number][:, 4], found[:, 4], costs, number)
    scores = motmetrics.metrics.create().compute(events, metrics=["idf1", "num_switches"])
    return f"IDF1 {100 * scores.idf1[0]:.1f}, {scores.num_switches[0]} switches"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="OpenCV's vtest.avi")
    parser.add_argument("annotation", type=Path, help="PETS2009-S2L1.xml")
    parser.add_argument("--labels", type=Path, help="track the first half into this new folder")
    parser.add_argument("--tracker", type=Path, help="the keys that differ from botsort.yaml")
    parser.add_argument("--every", type=int, default=1, help="5 is two frames a second")
    args = parser.parse_args()
    truth = annotated(args.annotation)
    if args.labels:
        write_labels(args.video, truth, args.labels)
    else:
        print(score(args.video, truth, args.every, YAML.load(args.tracker) if args.tracker else {}))


if __name__ == "__main__":
    main()

"""IDF1 of a site that `track` and `link` made, against true boxes, on the frames that it looked at.

A box matches a true one at an overlap of 0.5. True boxes of nobody known are left out, with the
boxes that match them.
"""

import argparse
import csv
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torchvision.ops import box_convert, box_iou


def boxes(path: Path, camera: str, table: Path) -> dict[int, list[tuple[str | None, list[float]]]]:
    """By frame, each box with the person that the table gives its track there."""
    spans, found = defaultdict(list), defaultdict(list)
    with table.open(newline="") as file:
        for row in (row for row in csv.DictReader(file) if row["camera"] == camera):
            frames = range(int(row["first_frame"]), int(row["last_frame"]) + 1)
            spans[int(row["track"].partition("_")[0])].append((frames, row["person"]))
    for frame, track, *box in np.loadtxt(path, delimiter=",", usecols=range(6)).tolist():
        person = next((person for frames, person in spans[track] if int(frame) in frames), None)
        found[int(frame)].append((person, box))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    parser.add_argument("truth", type=Path, help="as people.csv, beside each CAMERA.txt")
    parser.add_argument("--stride", type=int, default=5, help="frames from one look to the next")
    args, shared, true_count, found_count = parser.parse_args(), Counter(), 0, 0
    for path in sorted(args.site.glob("tracks/*.txt")):
        camera = path.name.rsplit("-", 2)[0]
        ours = boxes(path, camera, args.site / "people.csv")
        theirs = boxes(args.truth.with_name(f"{camera}.txt"), camera, args.truth)
        for frame in (frame for frame in {*ours, *theirs} if (frame - 1) % args.stride == 0):
            sides = theirs[frame], [box for box in ours[frame] if box[0]]
            corners = (torch.tensor([box for _, box in side]).view(-1, 4) for side in sides)
            overlaps = box_iou(*(box_convert(each, "xywh", "xyxy") for each in corners)).numpy()
            matched = zip(*linear_sum_assignment(-overlaps), strict=True)
            pairs = [(sides[0][i][0], sides[1][j][0]) for i, j in matched if overlaps[i, j] >= 0.5]
            shared.update(pair for pair in pairs if pair[0])
            true_count += sum(person is not None for person, _ in sides[0])
            found_count += len(sides[1]) - sum(person is None for person, _ in pairs)
    trues, founds = (sorted({pair[side] for pair in shared}) for side in (0, 1))
    table = np.array([[shared[true, found] for found in founds] for true in trues])
    right = table[linear_sum_assignment(-table)].sum()
    print(f"IDF1 {200 * right / (true_count + found_count):.1f}.", end=" ")
    print(f"{table.sum():,} of {true_count:,} true boxes are among the {found_count:,} found.")
    print(f"On those, IDF1 {100 * right / table.sum():.1f}, by {len(founds)} people.")


if __name__ == "__main__":
    main()

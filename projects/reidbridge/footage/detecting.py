"""A detector from the Hugging Face Hub, and the frames that it is shown."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import transformers
from PIL import Image

from reidbridge.device import choose_device, memory_advice
from reidbridge.errors import UserError, suggest
from reidbridge.footage.recordings import Recording, progress

LOOKS_A_SECOND = 5
# The scores that continue a track and that begin one. A softmax over classes scores far higher.
_SCORES, _SOFTMAX_SCORES, _WITH_SOFTMAX = (0.3, 0.6), (0.8, 0.95), ("detr", "yolos")
_MOST_SHORTER_SIDE = 576  # pixels that the detector sees
_BATCH = {"cpu": 4, "cuda": 16}
_CELL, _CLEAR_CHANGE, _CHANGED_CELLS = 8, 12, 2  # pixels; of 255; the fewest that count

Boxes = list[list[float]]  # left, top, right, bottom and score


class Detector:
    """Any model that transformers' AutoModelForObjectDetection loads, for one of its classes.

    Attributes:
        sure_score: the least with which a box begins a track.
    """

    def __init__(self, name: str, category: str | None, device: str) -> None:
        self.device = choose_device(device)
        self.batch_size = _BATCH[self.device.type]
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self._processor = transformers.AutoImageProcessor.from_pretrained(name)
            model = transformers.AutoModelForObjectDetection.from_pretrained(name)
        except (OSError, ValueError) as error:
            raise UserError(
                f"Cannot load the detector {name}: {str(error).splitlines()[0]}\n"
                "Give --detector the Hub's name of an object detector, or its folder."
            ) from error
        self._model = model.eval().to(self.device).to(memory_format=torch.channels_last)
        is_softmax = model.config.model_type in _WITH_SOFTMAX
        self._least_score, self.sure_score = _SOFTMAX_SCORES if is_softmax else _SCORES
        numbers = {label.lower(): number for number, label in model.config.id2label.items()}
        wanted = (category or "person").strip().lower()
        self._label = int(wanted) if wanted.isdecimal() else numbers.get(wanted)
        if self._label not in model.config.id2label:
            raise UserError(f"{name} has no class {wanted}. {suggest(wanted, numbers)}")

    @torch.inference_mode()
    def __call__(self, frames: list[np.ndarray]) -> list[Boxes]:
        """Frames of one size. They are never enlarged, unless the model takes one size only."""
        shape, size = frames[0].shape[:2], dict(self._processor.size)
        if size.get("shortest_edge"):
            size["shortest_edge"] = min(*shape, _MOST_SHORTER_SIDE)
        with memory_advice("detecting", "Add --device cpu, or choose a smaller --detector."):
            inputs = self._processor(
                [*map(Image.fromarray, frames)], size=size, return_tensors="pt"
            )
            outputs = self._model(**inputs.to(self.device))
        found = self._processor.post_process_object_detection(
            outputs, self._least_score, [shape] * len(frames)
        )
        rows = (
            torch.column_stack([f["boxes"], f["scores"]])[f["labels"] == self._label] for f in found
        )
        return [boxes.double().round(decimals=3).tolist() for boxes in rows]


class Look(NamedTuple):
    frame: int
    pixels: np.ndarray | None  # None if nothing has changed since the last look that has them


def stride_of(recording: Recording) -> int:
    return max(1, round(recording.rate / LOOKS_A_SECOND))


def looks(recording: Recording, done: int) -> Iterator[Look]:
    """Those after the frame `done`. The earlier ones are still compared, as in an unbroken run."""
    stride, shown = stride_of(recording), None
    frames = enumerate(recording.frames(), start=1)
    total = max(recording.length - done, 0) or None
    with progress(
        desc=f"Detecting in {recording.name}", total=total, unit=" frames", smoothing=0.01
    ) as bar:
        for number, frame in itertools.islice(frames, 0, None, stride):
            pixels = np.ascontiguousarray(frame.pixels())
            cells = np.asarray(Image.fromarray(pixels).reduce(_CELL), np.int16)
            changed = shown is None or _differ(cells, shown)
            shown = cells if changed else shown
            if number > done:
                yield Look(number, pixels if changed else None)
                bar.update(stride)


def _differ(cells: np.ndarray, others: np.ndarray) -> bool:
    return (np.abs(cells - others).max(2) > _CLEAR_CHANGE).sum() >= _CHANGED_CELLS


def detect(recording: Recording, detector: Detector, log: Path) -> None:
    """Add a line to `log` for each look that it lacks: the frame, and its boxes or null."""
    done = 0
    with log.open("a+b") as file:
        file.seek(0)
        whole = 0
        for line in itertools.takewhile(lambda line: line.endswith(b"\n"), file):
            done, whole = json.loads(line)[0], whole + len(line)
        file.truncate(whole)  # a kill may have left half a line
        for batch in _batches(looks(recording, done), detector.batch_size):
            frames = [look.pixels for look in batch if look.pixels is not None]
            found = iter(detector(frames) if frames else ())
            rows = ([look.frame, None if look.pixels is None else next(found)] for look in batch)
            file.write("".join(f"{json.dumps(row)}\n" for row in rows).encode())
            file.flush()


def _batches(found: Iterator[Look], size: int) -> Iterator[list[Look]]:
    batch: list[Look] = []
    changed = 0
    for look in found:
        batch.append(look)
        changed += look.pixels is not None
        if changed == size or len(batch) == 100 * size:
            yield batch
            batch, changed = [], 0
    yield batch


def detections(log: Path) -> Iterator[tuple[int, Boxes]]:
    """Whoever was in a frame is still there while nothing changes."""
    boxes: Boxes = []
    with log.open("rb") as file:
        for frame, found in map(json.loads, file):
            boxes = boxes if found is None else found
            yield frame, boxes

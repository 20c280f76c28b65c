"""Time link, search and review on a made-up site of many tracks that are embedded already."""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
from PIL import Image

from reidbridge import Embedder
from reidbridge.people.index import index_of, unit
from reidbridge.people.review.session import Session
from reidbridge.tables import as_csv

CAMERAS, TRACKS_OF_A_PERSON, CROPS = 20, 5, 8


def write_site(site: Path, count: int, model: Path) -> None:
    """A track's first crop is a file of its own, and the others are shared."""
    embedder = Embedder(model)
    rng, width = np.random.default_rng(0), embedder.runtime.width
    people, cameras = (
        rng.integers(count // TRACKS_OF_A_PERSON, size=count),
        rng.integers(CAMERAS, size=count),
    )
    Image.fromarray(rng.integers(256, size=(64, 32, 3), dtype=np.uint8)).save(site / "query.jpg")
    picture, rows = (
        (site / "query.jpg").read_bytes(),
        [["path", "camera", "clip", "track", "frame", "start", "end"]],
    )
    for number in range(count + CROPS):
        (site / f"{number}.jpg").write_bytes(picture + str(number).encode())
    for track, camera in enumerate(cameras.tolist()):
        for shot, file in enumerate([track, *range(count + 1, count + CROPS)]):
            rows.append(
                [f"{file}.jpg", f"cam{camera}", "monday", track, track + 5 * shot, track, track + 2]
            )
    (site / "crops.csv").write_text(as_csv(rows))
    looks, casts = (rng.standard_normal((n, width), np.float32) for n in (count, CAMERAS))

    def made_up(_: Embedder, tracks: list[list[Path]]) -> np.ndarray:
        own = [int(crops[0].stem) for crops in tracks]
        return unit(
            looks[people[own]] + casts[cameras[own]] + rng.normal(0, 0.7, (len(own), width))
        )

    with (
        mock.patch("reidbridge.people.index._mean_rows", made_up),
        mock.patch("reidbridge.people.index.load_image"),
    ):
        index_of(site, embedder)
    print(f"{count:,} tracks of {len(np.unique(people)):,} people, {width} numbers each")


def timed(*words: object) -> None:
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "reidbridge", *map(str, words)])
    _, status, usage = os.wait4(process.pid, 0)
    assert not status
    seconds, cpu_seconds = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    print(f"{words[0]}: {seconds:.1f} s ({cpu_seconds:.1f} CPU-s), {usage.ru_maxrss / 1e6:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an ONNX export or import")
    parser.add_argument("--tracks", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for the site")
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        (site := args.keep or Path(scratch)).mkdir(exist_ok=True)
        with ProcessPoolExecutor(1) as apart:  # or its memory would count as the commands'
            apart.submit(write_site, site, args.tracks, args.model).result()
        timed("link", args.model, site)
        timed("search", args.model, "--gallery", site, "--query", site / "query.jpg", "--top", 3)
        session, times = Session(site, Embedder(args.model)), []
        for _ in range(200):
            if session.question:
                started = time.process_time()
                session.answer(session.question.candidates[:1])
                session.gains()
                times.append(time.process_time() - started)
        print(f"review: {np.median(times):.3f} CPU-s an answer, and at most {max(times):.3f}")


if __name__ == "__main__":
    main()

"""Crops a second of ONNX files or checkpoints, 16 at a time as a tracker gives them."""

import argparse
from functools import partial
from statistics import median
from timeit import repeat

import numpy as np
from common import hardware

from reidbridge import Embedder

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="MODEL")
    crops = np.random.default_rng(0).integers(256, size=(16, 150, 60, 3), dtype=np.uint8)
    print(hardware())
    for model in parser.parse_args().models:
        seconds = repeat(partial(Embedder(model, device="cpu"), crops), repeat=40, number=1)
        print(f"{model}: {len(crops) / median(seconds):.0f} crops a second")

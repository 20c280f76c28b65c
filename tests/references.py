"""The authors' numbers, and slow but plain versions of what the package computes cleverly."""

from pathlib import Path

import numpy as np
import torch


def authors(name):
    with np.load(Path(__file__).parent / "reference" / f"{name}.npz") as arrays:
        return {key: torch.from_numpy(np.asarray(arrays[key])) for key in arrays}


def assert_matches(found, expected, tolerance=1e-4):
    found, expected = torch.as_tensor(found).detach(), torch.as_tensor(expected).detach()
    torch.testing.assert_close(found.double(), expected.double(), atol=tolerance, rtol=0)


def same_partition(left, right):
    left, right = np.asarray(left), np.asarray(right)
    pairs = len(set(zip(left.tolist(), right.tolist(), strict=True)))
    return ((left < 0) == (right < 0)).all() and pairs == len(set(left)) == len(set(right))

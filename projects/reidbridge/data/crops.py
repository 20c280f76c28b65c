"""The record that every reader produces."""

import hashlib
import math
from collections.abc import Hashable, Iterable
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from reidbridge.errors import UserError

Rows = TypeVar("Rows", list[str], np.ndarray)
Split = Literal["train", "query", "gallery"]
SPLITS: tuple[Split, ...] = ("train", "query", "gallery")


class Crop(NamedTuple):
    """One picture of one person."""

    path: str
    identity: str | None = None  # None: unlabelled, or a distractor that matches nobody
    camera: str | None = None
    digest: str = ""  # of the file's bytes, once it has been inspected
    # What a tracker knew of an unlabelled crop. Tracks and frames count within a camera and clip.
    clip: str | None = None
    track: str | None = None
    frame: int | None = None


class MissingSplit(UserError):
    """The data is there, but not the split that was asked for."""


class NotInstalled(UserError):
    """Nothing lies where an entry should. The message's second line says where that is."""


class NoIdentities(UserError):
    """The images cannot be used as labelled data, but could be as unlabelled data."""


def numbered(names: Iterable[Hashable]) -> np.ndarray:
    """Number names from 0 in their order of appearance; None becomes -1."""
    numbers: dict[Hashable, int] = {}
    codes = [-1 if name is None else numbers.setdefault(name, len(numbers)) for name in names]
    return np.array(codes, np.int64)


def thinned(rows: Rows, most: int) -> Rows:
    """At even steps, and no more than `most`."""
    return rows[:: math.ceil(len(rows) / most)]


def digest_of(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=12).hexdigest()

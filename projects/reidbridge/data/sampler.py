"""Which images make up each batch.

A sampler is an endless iterator over row numbers, driven by a generator of its own. It draws the
global batch, so the number of processes cannot change what is drawn.
"""

import itertools
from collections.abc import Iterator

import numpy as np

_IDENTITIES_PER_TURN = 8


def identity_batches(
    labels: np.ndarray,
    cameras: np.ndarray | None,
    identities: int,
    instances: int,
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Yield [identities * instances] rows, an identity's images side by side.

    Rows labelled -1 are never drawn. With `cameras`, an identity's other images come from cameras
    other than its first where there are any. Identities repeat only if there are too few.
    """
    members = rows_by_label(labels)
    rounds = -(-identities // len(members))
    while True:
        turn = np.concatenate([rng.permutation(len(members)) for _ in range(rounds)])
        for start in range(0, len(turn) - identities + 1, identities):
            chosen = turn[start : start + identities]
            yield np.concatenate([_instances(members[i], cameras, instances, rng) for i in chosen])


def gallery_batches(
    labels: np.ndarray, cameras: np.ndarray, size: int, instances: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield [size] rows as SpCL draws them: `instances` of each identity, but a lone image once."""
    members = rows_by_label(labels)
    rows = itertools.chain.from_iterable(
        _instances(members[i], cameras, instances if len(members[i]) > 1 else 1, rng)
        for _ in itertools.count()
        for i in rng.permutation(len(members))
    )
    while True:
        yield np.fromiter(rows, np.int64, size)


def rows_by_label(labels: np.ndarray) -> list[np.ndarray]:
    """The row numbers of each label but -1."""
    order = labels.argsort(kind="stable")
    order = order[labels[order] >= 0]
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _instances(
    rows: np.ndarray, cameras: np.ndarray | None, count: int, rng: np.random.Generator
) -> np.ndarray:
    rows = rng.permutation(rows)
    if cameras is not None and len(elsewhere := rows[cameras[rows] != cameras[rows[0]]]):
        return np.concatenate([rows[:1], np.resize(elsewhere, count - 1)])
    return np.resize(rows, count)


def shuffled_batches(
    labels: np.ndarray, size: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield [size] labelled rows without regard to identity."""
    alone = np.where(labels < 0, -1, np.arange(len(labels)))
    return identity_batches(alone, None, size, 1, rng)


def batches_by_site(
    labels: np.ndarray, sites: np.ndarray, identities: int, instances: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Like `identity_batches`, with eight identities from each site in turn."""
    per_turn = min(_IDENTITIES_PER_TURN, identities)
    samplers = [
        identity_batches(np.where(sites == site, labels, -1), None, per_turn, instances, rng)
        for site in np.unique(sites)
    ]
    turns = (next(sampler) for sampler in itertools.cycle(samplers))
    rows = itertools.chain.from_iterable(turns)
    while True:
        yield np.fromiter(rows, np.int64, identities * instances)

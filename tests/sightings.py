"""Made-up features of people in cameras, and how well labels tell those people apart."""

import numpy as np
from sklearn.metrics import adjusted_rand_score

WIDTH = 128


def score(identities, labels):
    """The adjusted Rand index, with each outlier a class of its own."""
    return adjusted_rand_score(identities, np.where(labels < 0, ~np.arange(len(labels)), labels))


def visits(rng, people=40, shots=12, cameras=4, skew=0, crossing=1.0, sites=1):
    """Identities and cameras. Camera k has 1 / k**skew of the first one's traffic."""
    identities = np.repeat(np.arange(people), rng.integers(shots // 2, shots * 3 // 2, people))
    traffic = np.arange(1.0, cameras + 1) ** -skew
    home, anywhere = (
        rng.choice(cameras, count, p=traffic / traffic.sum()) for count in (people, len(identities))
    )
    crosses = rng.random(people) < crossing
    seen_by = np.where(crosses[identities], anywhere, home[identities])
    return identities, seen_by + cameras * (identities % sites)


def embed(rng, identities, cameras, offset=0.0, noise=0.5, view=0.0):
    """`offset` is a camera's look, and `view` that of one person in one camera."""
    sightings = np.unique([identities, cameras], axis=1, return_inverse=True)[1].ravel()
    parts = [
        (identities, 1),
        (cameras, offset),
        (sightings, view),
        (np.arange(len(cameras)), noise),
    ]
    return sum(scale * rng.normal(size=(of.max() + 1, WIDTH))[of] for of, scale in parts)

"""Which of a site's tracks stay out of training, so that they can score the model."""

import numpy as np

from reidbridge.data.pool import Pool

FEWEST_TRACKS, _MOST_TRACKS = 3, 500
_MOST_SHARE = 1 / 3  # of the tracks, that a small site gives up to reach the fewest


def held_out_rows(pool: Pool, share: float) -> np.ndarray:
    """[N] bool: that share of the tracks, or none if the site has too few.

    Tracks that share a frame come first and stay together, since only they show strangers for
    certain. The choice follows the images' digests, so neither SEED nor a name changes it.
    """
    if pool.tracks is None or not share:
        return np.zeros(len(pool), bool)
    tracks = pool.tracks
    wanted = min(max(round(share * tracks.count), FEWEST_TRACKS), _MOST_TRACKS)
    usable = np.bincount(tracks.numbers[tracks.numbers >= 0]) > 1
    if min(_MOST_SHARE * tracks.count, usable.sum()) < FEWEST_TRACKS:
        return np.zeros(len(pool), bool)
    together = tracks.together()
    company = np.split(together.indices, together.indptr[1:-1])
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(usable))
    chosen: dict[int, None] = {}
    for track in sorted(drawn.tolist(), key=lambda track: not len(company[track])):
        chosen |= dict.fromkeys([track, *company[track].tolist()])
        if len(chosen) >= wanted:
            break
    return np.isin(tracks.numbers, list(chosen)[:wanted])

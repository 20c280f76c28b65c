"""Which of a site's tracks stay out of training, so that they can score the model."""

import numpy as np

from reidbridge.data.pool import Pool

FEWEST_TRACKS, _MOST_TRACKS = 3, 500
_MOST_SHARE = 1 / 3  # of the tracks, that a small site gives up to reach the fewest
_MANY_STRANGERS = 8  # as many as one of review's questions shows


def held_out_tracks(pool: Pool, share: float) -> list[int]:
    """The numbers of that share of the tracks, or none if the site has too few.

    Tracks that share a frame come first and stay together, since only they show strangers for
    certain. The choice follows the images' digests, so neither SEED nor a name changes it.

    Tracks that answers link come last, since they teach the most. Those for which answers found no
    match come early: any match that they have would be trained as a stranger.
    """
    if pool.tracks is None or not share:
        return []
    tracks = pool.tracks
    wanted = min(max(round(share * tracks.count), FEWEST_TRACKS), _MOST_TRACKS)
    usable = np.bincount(tracks.numbers[tracks.numbers >= 0]) > 1
    if min(_MOST_SHARE * tracks.count, usable.sum()) < FEWEST_TRACKS:
        return []
    together = tracks.together()
    company = np.split(together.indices, together.indptr[1:-1])
    linked, unmatched = _answered(pool, tracks.members())
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(usable)).tolist()
    drawn.sort(key=lambda track: (linked[track], not len(company[track]), not unmatched[track]))
    chosen: dict[int, None] = {}
    for track in drawn:
        chosen |= dict.fromkeys([track, *company[track][~linked[company[track]]].tolist()])
        if len(chosen) >= wanted:
            break
    return list(chosen)[:wanted]


def _answered(pool: Pool, members: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """[T] bool each: whether a track is linked to another, and whether it is told from many."""
    if pool.known is None:
        return np.zeros(len(members), bool), np.zeros(len(members), bool)
    people = pool.known.people[[rows[0] for rows in members]]
    count = max(people.max(), pool.known.apart.max(initial=0)) + 2  # the last stands for -1
    tracks = np.bincount(people[people >= 0], minlength=count)
    strangers = np.bincount(pool.known.apart.ravel(), minlength=count)
    return tracks[people] > 1, strangers[people] >= _MANY_STRANGERS

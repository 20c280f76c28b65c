"""Each query's nearest tracks in a site, with their people."""

import logging
from pathlib import Path

import numpy as np

from reidbridge.deploy.embedder import Embedder
from reidbridge.deploy.embeddings import Embeddings
from reidbridge.deploy.search import Match
from reidbridge.errors import UserError, inert
from reidbridge.people.index import index_of
from reidbridge.people.roster import read_roster

logger = logging.getLogger(__name__)

_QUERIES_AT_ONCE = 256


def search_site(site: Path, embedder: Embedder, query: Embeddings, top: int) -> list[list[Match]]:
    """By the cosine with each track's mean. A match's picture is one crop of its track."""
    index = index_of(site, embedder, check_crops=False)
    if not index.lines:
        raise UserError(f"{site} has no tracks.")
    found = []
    for start in range(0, len(query.rows), _QUERIES_AT_ONCE):
        for cosines in index.cosines(query.rows[start : start + _QUERIES_AT_ONCE]).clip(-1, 1):
            best = np.argsort(-cosines, kind="stable")[:top]
            found.append([(index.track(at), float(cosines[at])) for at in best])
    tracks = [track for matches in found for track, _ in matches]
    people = read_roster(site, {inert(track.track) for track in tracks})
    if any(track.key not in people for track in tracks):
        logger.warning("Some of these tracks have no person yet. Run reidbridge link on %s.", site)
    return [
        [
            Match(
                *(path, rank, str(site.absolute() / track.crops[len(track.crops) // 2]), cosine),
                (str(people.get(track.key, "")), *track[:3], track.start, track.end),
            )
            for rank, (track, cosine) in enumerate(matches, start=1)
        ]
        for path, matches in zip(query.paths.tolist(), found, strict=True)
    ]

"""What `link` does: index a site, link its tracks, and write its people."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reidbridge.data.answers import knowledge_of, read_answers
from reidbridge.deploy.embedder import Embedder
from reidbridge.files import write_bytes
from reidbridge.people.index import index_folder, index_of, site_lock
from reidbridge.people.linking import Linker, Linking, keep_numbers
from reidbridge.people.page import PAGE, PAGE_FILE, write_page
from reidbridge.people.roster import ROSTER, ROSTER_FILE, read_roster, write_roster
from reidbridge.people.tracks import Track


class Census(NamedTuple):
    linker: Linker
    linking: Linking
    people: np.ndarray  # [T] numbers from 1
    unused: int  # the first number that nobody has had

    def __str__(self) -> str:
        count, linking = len(np.unique(self.people)), self.linking
        cameras = np.unique(np.stack([self.people, self.linker.cameras], 1), axis=0)[:, 0]
        crossing = (np.unique(cameras, return_counts=True)[1] > 1).sum()
        return (
            f"{count:,} {'person' if count == 1 else 'people'} (probably {linking.fewest:,} to "
            f"{linking.most:,}) in {len(self.people):,} tracks. "
            f"{crossing:,} passed more than one camera."
        )


def take_census(site: Path, embedder: Embedder) -> Census | None:
    """None for a site without tracks."""
    ROSTER_FILE.check(site / ROSTER)
    PAGE_FILE.check(site / PAGE)
    with site_lock(site):
        earlier, index = read_roster(site), index_of(site, embedder)
        if not index.tracks:
            _write(site, [], [], "Nobody: the site has no tracks.")
            return None
        linker = Linker(index)
        del index
        linking = linker.link(knowledge_of(read_answers(site, linker.place)))
        counter = index_folder(site) / "unused-number.txt"
        unused = max(
            [
                int(counter.read_text()) if counter.exists() else 1,
                *(n + 1 for n in earlier.values()),
            ]
        )
        people = keep_numbers(linking.labels, [earlier.get(key, 0) for key in linker.place], unused)
        census = Census(linker, linking, people, max(unused, int(people.max()) + 1))
        write_bytes(counter, str(census.unused).encode())
        _write(site, linker.tracks, people.tolist(), str(census))
    return census


def _write(site: Path, tracks: Sequence[Track], people: Sequence[int], summary: str) -> None:
    write_roster(site, tracks, people)
    write_page(site, tracks, people, summary)

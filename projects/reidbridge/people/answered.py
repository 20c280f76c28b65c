"""What a site's answers say of a finished run, as they stand today."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from reidbridge.config import CfgNode
from reidbridge.data.answers import ANSWERS, Answer, Knowledge, read_answers
from reidbridge.data.readers.manifest import SITE_MANIFEST, manifest_of
from reidbridge.deploy.embedder import Embedder
from reidbridge.files import data_places
from reidbridge.people.index import index_of
from reidbridge.people.linking import Linker
from reidbridge.people.scoring import RankOne, best_matches, drawn_tracks, threshold_across_cameras
from reidbridge.people.tracks import read_tracks


class AnsweredSite(NamedTuple):
    """A site of DATASETS.TARGETS at which random questions have been answered."""

    name: str
    folder: Path
    answers: list[Answer]

    def rank_one(self, model: Path) -> RankOne:
        matches = best_matches(index_of(self.folder, Embedder(model)), drawn_tracks(self.answers))
        return RankOne.of(matches, Knowledge(self.answers))

    def threshold(self, model: Path) -> str:
        index = index_of(self.folder, Embedder(model))
        linker = Linker(index)
        answers = read_answers(self.folder, linker.place)
        return threshold_across_cameras(index, linker.link(Knowledge(answers)).labels, answers)


def answered_sites(cfg: CfgNode) -> Iterator[AnsweredSite]:
    """Those that are still where the config says."""
    for name in cfg.DATASETS.TARGETS:
        found = [path for path in data_places(name) if path.exists()]
        manifest = manifest_of(found[0]) if found else Path()
        if manifest.name == SITE_MANIFEST and manifest.with_name(ANSWERS).exists():
            site = manifest.parent
            answers = read_answers(site, {track.key for track in read_tracks(site)})
            if drawn_tracks(answers):
                yield AnsweredSite(name, site, answers)

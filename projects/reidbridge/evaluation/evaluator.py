"""Scoring a model on test sets, in float32 so that a checkpoint gives its run's score anywhere."""

import logging
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from tabulate import tabulate
from torch import Tensor

from reidbridge.checkpoint.run_folder import RunFolder
from reidbridge.config import CfgNode
from reidbridge.data.crops import digest_of, numbered
from reidbridge.data.pool import Pool
from reidbridge.data.scoring_set import ScoringSet
from reidbridge.distributed import on_main
from reidbridge.evaluation.evidence import HeldOutTracks, without_switches
from reidbridge.evaluation.ranking import Labels
from reidbridge.evaluation.scoring import Scores, score
from reidbridge.evaluation.thumbnails import sample_retrievals, write_samples

logger = logging.getLogger(__name__)

Embed = Callable[[Sequence[str]], Tensor]  # image files to [N, D], the same on every rank


class Evaluator:
    """Scores whatever `embed` stands for. With a `folder`, it stores sample retrievals there."""

    def __init__(self, cfg: CfgNode, embed: Embed, folder: RunFolder | None = None) -> None:
        self.options, self.embed, self.folder = cfg.TEST, embed, folder

    def __call__(self, tests: Sequence[ScoringSet], title: str = "Scores") -> dict[str, Scores]:
        """Scores by entry, the same on every rank."""
        scores, retrievals = {}, {}
        for test in tests:
            scores[test.name], retrievals[test.name] = self._score(test)
        if scores and self.options.SAMPLES and (folder := self.folder):
            on_main(lambda: write_samples(folder.retrievals, retrievals))
        if scores:
            _log_table(title, scores)
        return scores

    def on_tracks(self, held_out: Pool) -> tuple[list[float], dict[str, float]]:
        """Each track's score, and the threshold that the tracks give."""
        tracks = HeldOutTracks(without_switches(held_out))
        embeddings = self.embed(tracks.paths)
        return tracks.scores(embeddings), tracks.threshold(embeddings)

    def _score(self, test: ScoringSet) -> tuple[Scores, list[Any]]:
        crops = [*test.query, *test.gallery]
        paths = [crop.path for crop in crops]
        embeddings = self.embed(list(dict.fromkeys(paths)))
        if len(embeddings) < len(paths):
            embeddings = embeddings[numbered(paths)]

        def sides(values: Tensor) -> tuple[Tensor, ...]:
            return values.to(embeddings.device).split([len(test.query), len(test.gallery)])

        def codes(names: list[Hashable]) -> tuple[Tensor, ...]:
            return sides(torch.from_numpy(numbered(names)))

        def work() -> tuple[Scores, list[Any]]:
            query, gallery = sides(embeddings)
            identities = codes([crop.identity for crop in crops])
            query_labels, gallery_labels = map(Labels, identities, codes([*map(test.view, crops)]))
            scores = score(query, gallery, query_labels, gallery_labels, self.options)
            scores["same_camera_rule"] = test.same_camera_rule
            return scores, sample_retrievals(test, query, gallery, self.options.SAMPLES)

        return on_main(work)


def protocol(test: ScoringSet, options: CfgNode) -> str:
    """A digest of what a score measures: the images, who and where they are, and the keys of TEST.

    Two scores can be compared only if it is the same. No name of a file or a person enters it.
    """
    query, gallery = (
        sorted(side, key=lambda crop: crop.digest) for side in (test.query, test.gallery)
    )
    crops = [*query, *gallery]
    facts = [
        len(query),
        [crop.digest for crop in crops],
        numbered(crop.identity for crop in crops).tolist(),
        numbered(map(test.view, crops)).tolist(),
        options.METRIC,
        [sorted(options[key].items()) for key in ("FLIP", "AQE", "RERANK") if options[key].ENABLED],
    ]
    return digest_of(repr(facts).encode())


def _log_table(title: str, scores: dict[str, Scores]) -> None:
    rows = [
        {"Test set": name}
        | {key: value for key, value in found.items() if key != "same_camera_rule"}
        for name, found in scores.items()
    ]
    logger.info("%s:\n%s", title, tabulate(rows, "keys", "pipe", floatfmt=".2f"))
    for name, found in scores.items():
        if not found["same_camera_rule"]:
            logger.info("%s has one camera or none: scored without the same-camera rule.", name)

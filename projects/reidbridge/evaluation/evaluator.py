"""Scoring a model on test sets, in float32 so that a checkpoint gives its run's score anywhere."""

import logging
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from tabulate import tabulate
from torch import Tensor, nn

from reidbridge.checkpoint.run_folder import RunFolder
from reidbridge.config import CfgNode
from reidbridge.data.crops import digest_of, numbered
from reidbridge.data.pool import Pool
from reidbridge.data.scoring_set import ScoringSet
from reidbridge.distributed import on_main
from reidbridge.evaluation.evidence import HeldOutTracks, compare
from reidbridge.evaluation.extraction import Extractor
from reidbridge.evaluation.ranking import Labels
from reidbridge.evaluation.scoring import Scores, score
from reidbridge.evaluation.thumbnails import sample_retrievals, write_samples

logger = logging.getLogger(__name__)

_EVIDENCE = (
    "On %(tracks)d held-out tracks the model scored %(before).1f before training and %(after).1f "
    "after. The verdict: %(verdict)s."
)


class Evaluator:
    def __init__(self, cfg: CfgNode, extract: Extractor, folder: RunFolder) -> None:
        self.options, self.extract, self.folder = cfg.TEST, extract, folder

    def __call__(self, model: nn.Module, tests: Sequence[ScoringSet]) -> dict[str, Scores]:
        """Scores by entry, the same on every rank."""
        scores, retrievals = {}, {}
        for test in tests:
            scores[test.name], retrievals[test.name] = self._score(model, test)
        if scores and self.options.SAMPLES:
            on_main(lambda: write_samples(self.folder.retrievals, retrievals))
        if scores:
            _log_table(scores)
        return scores

    def track_scores(self, model: nn.Module, held_out: Pool) -> list[float]:
        tracks = HeldOutTracks(held_out)
        return tracks.scores(self.extract(model, tracks.paths, self.options.FLIP.ENABLED))

    def evidence(self, model: nn.Module, held_out: Pool, before: list[float]) -> dict[str, Any]:
        """How the model compares with the one whose `track_scores` were `before`."""
        tracks = HeldOutTracks(held_out)
        embeddings = self.extract(model, tracks.paths, self.options.FLIP.ENABLED)
        found = compare(before, tracks.scores(embeddings)) | tracks.threshold(embeddings)
        level = logging.WARNING if found["verdict"] == "worse" else logging.INFO
        logger.log(level, _EVIDENCE, found)
        return found

    def _score(self, model: nn.Module, test: ScoringSet) -> tuple[Scores, list[Any]]:
        crops = [*test.query, *test.gallery]
        paths = [crop.path for crop in crops]
        embeddings = self.extract(model, list(dict.fromkeys(paths)), self.options.FLIP.ENABLED)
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


def _log_table(scores: dict[str, Scores]) -> None:
    rows = [
        {"Test set": name}
        | {key: value for key, value in found.items() if key != "same_camera_rule"}
        for name, found in scores.items()
    ]
    logger.info("Scores:\n%s", tabulate(rows, "keys", "pipe", floatfmt=".2f"))
    for name, found in scores.items():
        if not found["same_camera_rule"]:
            logger.info("%s has one camera or none: scored without the same-camera rule.", name)

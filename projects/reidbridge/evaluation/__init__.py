"""From embeddings to mAP, CMC, mINP and verification thresholds."""

from reidbridge.evaluation.ranking import Labels
from reidbridge.evaluation.scoring import Scores, score

__all__ = ["Labels", "Scores", "score"]

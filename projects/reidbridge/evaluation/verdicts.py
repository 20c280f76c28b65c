"""What a run's evidence means, in the words that the log, the report and `export` share."""

from collections.abc import Mapping
from typing import Any

Record = Mapping[str, Any]

MOST_SINGLE_CAMERA = 0.5  # of the clusters
ONE_CAMERA_ADVICE = (
    "That is right if most people pass one camera only. Otherwise the model has hardly learnt to "
    "match across cameras: train with your tracker's model as MODEL.GUIDE, or with more footage."
)
_NO_GUIDE = (
    "This run compared with its starting weights only, ImageNet's by default, and not with your "
    "tracker's model. To beat that one, run reidbridge import on it and train with MODEL.GUIDE."
)


def advice(evidence: Record, scores: Record, guide_scores: Record | None) -> str:
    """Whether to take the model in place of the guide. Empty if there is nothing to say.

    Args:
        evidence: from the held-out tracks of the last site.
        scores, guide_scores: by test set. The second is None without a guide.
    """
    if guide_scores is None:
        return _NO_GUIDE if evidence.get("baseline") == "pretrained" else ""
    verdicts, figures = set(), []
    if evidence:
        verdicts.add(evidence["verdict"])
        figures.append(
            "{after:.1f} against {before:.1f} on {tracks} held-out tracks".format(**evidence)
            + ", which chance could explain" * (evidence["verdict"] == "unclear")
        )
    for name, theirs in guide_scores.items():
        ours = scores[name]["mAP"]
        verdicts.add("better" if ours > theirs["mAP"] else "worse")
        figures.append(f"{ours:.1f} mAP against {theirs['mAP']:.1f} on {name}")
    if not figures:
        return "Keep your model until this one is measured: the run had no tracks and no test set."
    if "better" in verdicts and "worse" not in verdicts:
        return f"This model is ahead of the guide: {'; '.join(figures)}."
    return f"Keep your model. This one is not ahead of the guide: {'; '.join(figures)}."

"""The cosine above which a tracker should take two crops for one person."""

from pathlib import Path

from reidbridge.checkpoint.format import Checkpoint, SiteRecord
from reidbridge.checkpoint.sharing import with_its_run
from reidbridge.evaluation.evidence import ENOUGH_PAIRS, THRESHOLD

_UNMEASURED = 0.6  # Ultralytics' default


def tracker_threshold(checkpoint: Path) -> tuple[float, str]:
    """What the model's own run measured, and a sentence on where it comes from."""
    progress = with_its_run(Checkpoint.load(checkpoint), checkpoint).progress
    site = progress.history[-1] if progress.history and not progress.within_site else SiteRecord("")
    tests = [(found[THRESHOLD], name) for name, found in site.scores.items() if THRESHOLD in found]
    if site.evidence:
        cosine, pairs = site.evidence[THRESHOLD], site.evidence["pairs_seen_together"]
        origin = f"1% of strangers pass it in the held-out tracks of {site.name}."
        if pairs < ENOUGH_PAIRS:
            origin = (
                f"the stricter of {_UNMEASURED} and the {cosine:.3f} of the held-out tracks. Only "
                f"{pairs} pairs of them were seen together, which is too few to rely on."
            )
            cosine = max(cosine, _UNMEASURED)
    elif tests:
        cosine, name = max(tests)
        origin = f"1% of strangers pass it in {name}."
    else:
        return _UNMEASURED, (
            f"That threshold is a guess, a cosine of {_UNMEASURED}: no score came "
            "with this checkpoint. docs/deployment.md says how to measure it."
        )
    return cosine, f"That threshold is a cosine of {cosine:.3f}: {origin}"

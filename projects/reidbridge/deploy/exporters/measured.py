"""What a model's own run measured, which `export` passes on."""

from pathlib import Path

from reidbridge.checkpoint.format import Checkpoint, SiteRecord
from reidbridge.checkpoint.run_folder import RunFolder
from reidbridge.checkpoint.sharing import with_its_run
from reidbridge.evaluation.evidence import ENOUGH_PAIRS, THRESHOLD

_UNMEASURED = 0.6  # Ultralytics' default


def in_its_run(checkpoint: Path) -> Checkpoint:
    path = RunFolder(checkpoint).final if checkpoint.is_dir() else checkpoint
    return with_its_run(Checkpoint.load(path), path)


def last_site(checkpoint: Path) -> SiteRecord:
    """Empty for a checkpoint from within a site, or one that has left its run's folder."""
    progress = in_its_run(checkpoint).progress
    return progress.history[-1] if progress.history and not progress.within_site else SiteRecord("")


def tracker_threshold(site: SiteRecord) -> tuple[float, str]:
    """The cosine above which two crops count as one person, and a sentence on its origin."""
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

"""Carrying a gallery from one model to the next; docs/lifelong.md describes it."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reidbridge.data.crops import thinned
from reidbridge.deploy.embedder import Embedder
from reidbridge.deploy.embeddings import EMBEDDING_FILE, Embeddings, usable_images
from reidbridge.deploy.space_map import SpaceMap
from reidbridge.errors import UserError, printable

logger = logging.getLogger(__name__)

FEWEST_IMAGES, MOST_IMAGES = 20, 30_000
_RUNS, _POOR_BELOW = 20, 0.5


def migrate(
    old: Embedder, new: Embedder, gallery: Path, images: Sequence[Path], output: Path
) -> list[str]:
    """Write the gallery as `new` would have embedded it, and say how well that went."""
    stored = Embeddings.read(gallery)
    _check_models(stored, old, new, gallery)
    _check_output(stored._replace(model_id=new.model_id), gallery, output)
    paths = _distinct(images)
    before, after = old(paths), new(paths)

    # Neighbouring files are often frames of one track, so whole runs of them are set aside.
    part = np.arange(len(paths)) * _RUNS // len(paths) % 5
    held_out, rest = part == 0, part > 0
    trial = SpaceMap.fitted(before[rest], after[rest], checked=part[rest] == 1)
    fit = trial.fit_to(before[held_out], after[held_out])
    if fit.neighbours < _POOR_BELOW:
        logger.warning("The map fits poorly. Give more images, from the gallery's own cameras.")

    space_map = SpaceMap.fitted(before, after, checked=held_out)
    Embeddings(stored.paths, space_map(stored.rows), new.model_id).save(output)
    return [
        printable(
            f"Wrote {len(stored.paths):,} embeddings of {after.shape[1]} numbers to {output}."
        ),
        f"Of {len(paths):,} images, {held_out.sum():,} were held out of a trial fit. Their mapped "
        f"rows have a mean cosine of {fit.cosine:.3f} with the new model's own, and searches find "
        f"{fit.neighbours:.0%} of the same nearest matches.",
        "That holds for the gallery as far as it is like these images.",
    ]


def _check_models(stored: Embeddings, old: Embedder, new: Embedder, gallery: Path) -> None:
    if stored.model_id == new.model_id:
        raise UserError(
            f"{gallery} is already in the space of NEW_CHECKPOINT.\n"
            "If that is the older model, give the two in the other order."
        )
    if stored.model_id != old.model_id:
        raise UserError(
            f"{gallery} was made by the model {stored.model_id}, and OLD_CHECKPOINT is "
            f"{old.model_id}.\nGive the checkpoint that embedded it, or an export of that."
        )


def _check_output(wanted: Embeddings, gallery: Path, output: Path) -> None:
    """A gallery may be all that is left of its crops, so only this one's migration is replaced."""
    EMBEDDING_FILE.check(output)
    if not (output.exists() and output.stat().st_size):
        return
    found = Embeddings.read(output)
    if (found.paths, found.model_id) != (wanted.paths, wanted.model_id):
        what = "the gallery itself" if output.samefile(gallery) else "another gallery"
        raise UserError(f"The output {output} is {what}, which stays as it is. Choose a new name.")


def _distinct(images: Sequence[Path]) -> list[str]:
    """Each picture once, and of too many an even sample."""
    paths = [*{crop.digest: crop.path for crop in usable_images(images)}.values()]
    if len(paths) < FEWEST_IMAGES:
        raise UserError(
            f"--images holds {len(paths)} different pictures, and a map needs {FEWEST_IMAGES} at "
            "the least.\nGive a few thousand if you can. They may show anybody."
        )
    return thinned(paths, MOST_IMAGES)

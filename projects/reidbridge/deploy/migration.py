"""Carrying a gallery from one model to the next."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reidbridge.data.crops import thinned
from reidbridge.deploy.embedder import Embedder
from reidbridge.deploy.embeddings import Embeddings, rows_to_keep, usable_images
from reidbridge.deploy.space_map import SpaceMap
from reidbridge.errors import UserError, printable, some

logger = logging.getLogger(__name__)

FEWEST_IMAGES, MOST_IMAGES = 20, 30_000
_RUNS, _POOR_BELOW = 20, 0.5


def migrate(
    old: Embedder, new: Embedder, gallery: Path, images: Sequence[Path], output: Path
) -> list[str]:
    """Add the gallery to `output` as `new` would have embedded it, and say how well that went."""
    stored = Embeddings.read(gallery)
    _check_models(stored, old, new, gallery)
    if output.exists() and output.samefile(gallery):
        raise UserError(f"The output {output} is the gallery itself. Choose a new name.")
    rows_to_keep(output, new.model_id, [])  # before the work
    exact, marked = stored.subset(stored.origins == ""), stored.subset(stored.origins != "")
    if len(marked.paths) and not len(exact.paths):
        raise UserError(_from_origin(marked, gallery, output))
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
    origins = np.full(len(exact.paths), old.model_id)
    migrated = exact._replace(rows=space_map(exact.rows), model_id=new.model_id, origins=origins)
    whole = migrated.add_to(output)
    if len((missing := marked.subset(~np.isin(marked.paths, whole.paths))).paths):
        wrote = f"The {len(exact.paths):,} exact rows are in {output}."
        raise UserError(f"{_from_origin(missing, gallery, output)}\n{wrote}")
    return [
        printable(
            f"Wrote {len(exact.paths):,} embeddings of {after.shape[1]} numbers to {output}."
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


def _from_origin(marked: Embeddings, gallery: Path, output: Path) -> str:
    return (
        f"{len(marked.paths):,} rows of {gallery} were migrated already, and a second map would "
        "add its error to the first.\n"
        "Migrate them from the gallery and the model that they came from "
        f"({some(sorted(set(marked.origins.tolist())))}), with -o {output}."
    )


def _distinct(images: Sequence[Path]) -> list[str]:
    """Each picture once, and of too many an even sample."""
    paths = [*{crop.digest: crop.path for crop in usable_images(images)}.values()]
    if len(paths) < FEWEST_IMAGES:
        raise UserError(
            f"--images holds {len(paths)} different pictures, and a map needs {FEWEST_IMAGES} at "
            "the least.\nGive a few thousand if you can. They may show anybody."
        )
    return thinned(paths, MOST_IMAGES)

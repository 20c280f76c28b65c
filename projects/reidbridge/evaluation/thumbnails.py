"""Thumbnails of a few retrievals and clusters, so that the report needs the run folder alone."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import ImageOps
from torch import Tensor

from reidbridge.checkpoint.run_folder import write_record
from reidbridge.data.images import load_image
from reidbridge.data.pool import Pool
from reidbridge.data.scoring_set import ScoringSet

_PICTURES_PER_ROW = 10
_THUMBNAIL = (96, 96)


def sample_retrievals(test: ScoringSet, query: Tensor, gallery: Tensor, count: int) -> list[Any]:
    """The nearest gallery images, by cosine, of evenly spaced queries."""
    unmatched = set(test.unmatched)
    scored = [number for number, crop in enumerate(test.query) if crop not in unmatched]
    lengths = gallery.norm(dim=1).clamp_min(1e-12)
    rows = []
    for number in (scored[place] for place in _evenly(len(scored), count)):
        asked = test.query[number]
        cosines, order = torch.sort(
            gallery @ F.normalize(query[number], dim=0) / lengths, descending=True
        )
        matches: list[dict[str, Any]] = []
        for cosine, found in zip(cosines.tolist(), order.tolist(), strict=True):
            crop = test.gallery[found]
            correct = crop.identity == asked.identity
            if not (correct and test.view(crop) == test.view(asked)):
                matches.append(
                    _picture(crop.path, identity=crop.identity, cosine=cosine, correct=correct)
                )
            if len(matches) == _PICTURES_PER_ROW:
                break
        rows.append({"query": _picture(asked.path, identity=asked.identity), "matches": matches})
    return rows


def sample_clusters(pool: Pool, labels: np.ndarray, count: int) -> list[Any]:
    """Some members of clusters spread evenly from the largest to the smallest."""
    by_size = np.argsort(-np.bincount(labels[labels >= 0]), kind="stable")
    rows = []
    for label in by_size[_evenly(len(by_size), count)]:
        members = np.flatnonzero(labels == label)
        members = members[pool.cameras[members].argsort(kind="stable")]
        shown = members[_evenly(len(members), _PICTURES_PER_ROW)]
        cameras = len(np.unique(pool.cameras[members])) if pool.cameras.any() else None
        pictures = [_picture(pool.paths[member]) for member in shown]
        rows.append({"size": len(members), "cameras": cameras, "members": pictures})
    return rows


def write_samples(path: Path, samples: dict[str, list[Any]]) -> None:
    write_record(path, {"samples": samples})


def _evenly(available: int, wanted: int) -> np.ndarray:
    return np.linspace(0, available - 1, min(wanted, available)).round().astype(np.int64)


def _picture(path: str, **facts: Any) -> dict[str, Any]:
    jpeg = io.BytesIO()
    ImageOps.contain(load_image(path), _THUMBNAIL).save(jpeg, "JPEG", quality=85)
    return {"file": Path(path).name, "jpeg": base64.b64encode(jpeg.getvalue()).decode(), **facts}

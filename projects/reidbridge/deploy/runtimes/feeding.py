"""Noticing that an imported model is fed wrongly, which makes it match everyone."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from reidbridge.deploy.feeds import FEEDS, Feed
from reidbridge.errors import UserError

_CROPS = 8
_FLAT_BELOW = 8  # the deviation of a crop's pixels, in 0-255
_SUSPECT_ABOVE, _USELESS_ABOVE = 0.85, 0.99  # strangers' median cosine
_CLEARLY_FARTHER = 3  # times the cosine distance

Embed = Callable[[Feed, np.ndarray], np.ndarray]


def check_feed(embed: Embed, feed: Feed, pixels: np.ndarray, path: Path) -> bool:
    """Refuse a model that cannot tell [N, H, W, 3] crops apart. False if they are all blank."""
    crops = pixels[pixels.std((1, 2)).max(1) >= _FLAT_BELOW]
    if not len(crops):
        return False
    strangers = _strangers(crops[:: -(-len(crops) // _CROPS)])
    cosine = _median_cosine(embed(feed, strangers))
    if cosine < _SUSPECT_ABOVE:
        return True

    others = [other for other in FEEDS.values() if other.scale != tuple(feed.scale)]
    lowest, best = min((_median_cosine(embed(other, strangers)), other.flags) for other in others)
    if 1 - lowest > max(_CLEARLY_FARTHER * (1 - cosine), 1 - _SUSPECT_ABOVE):
        cause = f"It is probably fed wrongly: with {best} they score {lowest:.3f}."
    elif cosine > _USELESS_ABOVE:
        cause = "It is probably fed wrongly, or no re-ID model. Look up its mean and deviation."
    else:
        return True
    raise UserError(
        f"{path} matches everyone: on these crops, different people score a cosine of "
        f"{cosine:.3f}.\n{cause}\nRun reidbridge import again, with other options."
    )


def _strangers(crops: np.ndarray) -> np.ndarray:
    """The crops may all show one person, so each is joined by three in other clothes."""
    swapped = np.roll(crops, crops.shape[1] // 2, 1)
    return np.concatenate(
        [crops, swapped[..., [1, 2, 0]], crops[:, ::-1, :, [2, 0, 1]], 255 - crops]
    )


def _median_cosine(rows: np.ndarray) -> float:
    """Rows that overflowed tell nobody apart."""
    cosines = (rows @ rows.T)[np.triu_indices(len(rows), 1)]
    return float(np.median(np.nan_to_num(cosines, nan=1)))

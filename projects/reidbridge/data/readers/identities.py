"""Identities and tracks that mean nobody, and names that are spelt in two ways."""

import re
from collections import defaultdict
from collections.abc import Iterable
from unicodedata import normalize

from reidbridge.data.crops import Crop

_JUNK = re.compile(r"[-\u2212]0*1([.,]0+)?|junk", re.IGNORECASE)
_DISTRACTOR = re.compile(r"distractors?", re.IGNORECASE)
_NO_TRACK = ("", "-1", "-1.0", "nan", "none", "null", "na", "n/a")


def track_name(text: str) -> str | None:
    """None for the ways in which trackers and tables write that there is no track."""
    return None if text.lower() in _NO_TRACK else text


def is_junk(crop: Crop) -> bool:
    return bool(_JUNK.fullmatch(crop.identity or ""))


def is_zero(crop: Crop) -> bool:
    return set(crop.identity or "") == {"0"}


def without_junk(crops: Iterable[Crop]) -> list[Crop]:
    """Junk is left out, and distractors lose their identity."""
    return [
        crop._replace(identity=None) if _DISTRACTOR.fullmatch(crop.identity or "") else crop
        for crop in crops
        if not is_junk(crop)
    ]


def plain(name: str) -> str:
    """A name without letter case, spacing, a full stop, or a table's way to write whole numbers."""
    squeezed = "".join(normalize("NFKC", name).casefold().split()).rstrip(".")
    number = re.fullmatch(r"(\d+|\d{1,3}(?:[,.']\d{3})+)([.,]00?)?", squeezed)
    return re.sub(r"\D", "", number[1]) if number else squeezed


def spelt_alike(crops: Iterable[Crop]) -> list[str]:
    """The first identities that may be one person typed in several ways; none if all is clear."""
    spellings = defaultdict(list)
    for identity in dict.fromkeys(crop.identity for crop in without_junk(crops)):
        spellings[plain(identity or "")].append(identity or "")
    return next((names for names in spellings.values() if len(names) > 1), [])


def doubt_about(names: list[str]) -> str:
    return (
        f"{' and '.join(map(repr, names))} may be one person or several.\n"
        "Spell one person in one way, and give different people names that differ in more."
    )

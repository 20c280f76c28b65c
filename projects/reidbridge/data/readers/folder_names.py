"""What the names of folders say: whether they stand for people, or for splits, cameras or days."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from reidbridge.errors import some

_AFFIX = r"(bounding|b?box|images?|imgs?|crops?|data|sets?|split|all|full|new|mask|multi|gt|v\d)"
_SPLIT = re.compile(
    rf"({_AFFIX}[ _-]?)*"
    r"((train(ing)?|test(ing)?|val(id|idation)?|eval|holdout|query|queries|probes?|gallery)[ _-]?)+"
    rf"({_AFFIX}[ _-]?)*",
    re.IGNORECASE,
)
_KINDS = {
    "cameras": r"(.*[ _-])?(cam|camera|cctv|view|channel)([a-z]|\d+|[ _#-].+|\d+[ _-].+)?|ch\d+",
    "days": r"(19|20)\d\d[_.-]?(0[1-9]|1[0-2])[_.-]?([0-2]\d|3[01])([ _T-].*)?"
    r"|\d\d?[_.-]\d\d?[_.-](19|20)\d\d|(mon|tues|wednes|thurs|fri|satur|sun)day|day[ _-]?\d+",
    "recordings": r"(video|clip|seq|sequence|session|scene|site)[ _-]?\d+",
}
_PERSON = r"(person|pedestrian|subject|identity|pid|id|p)[ _-]?\d+"
_TRACK = r"(tracklet|track|t|c)[ _-]?\d+"
_NAMED_TRACK = r"(tracklet|track|trk)([ _-]?id)?[ _-]?\d+"


def is_split_name(name: str) -> bool:
    """Whether it is a usual name for a split, such as val, train_all or bbox_test."""
    return bool(_SPLIT.fullmatch(name))


def slashed(names: Collection[str]) -> str:
    return some([f"{name}/" for name in sorted(names)])


def why_not_people(folders: Collection[Sequence[str]]) -> str | None:
    """What speaks against the top folders being people. Each item is the parts of one path."""
    outer = {parts[0] for parts in folders}
    pairs = {(parts[0], parts[1]) for parts in folders if len(parts) > 1}
    inner = Counter(name for _, name in pairs)
    for kind, pattern in _KINDS.items():
        if _most(outer, pattern):
            return f"{slashed(outer)} look like {kind}"
    splits = Counter(top for top, name in pairs if is_split_name(name))
    if holders := [top for top, count in splits.items() if count > 1]:
        return f"there are splits inside {slashed(holders)}"
    if (nested := {top for top, _ in pairs}) != outer:
        named_like_splits = nested and all(map(is_split_name, nested))
        return f"{slashed(nested)} looks like a split" if named_like_splits else None
    if _most(outer, rf"{_PERSON}|\d+") or _most(inner, "|".join([*_KINDS.values(), _TRACK])):
        return None
    # A site has more people than cameras, and they turn up in several.
    if _most(inner, _PERSON) or sum(count > 1 for count in inner.values()) > len(outer):
        return f"the people seem to be {slashed(inner)} inside {slashed(outer)}"
    return None


def levels(folders: Collection[Sequence[str]]) -> tuple[str, ...]:
    """What each level of a tree of unlabelled crops stands for: "camera", "clip" or "track".

    Each item is the parts of one path. The answer ends at the first level that says nothing.
    """
    depth = min(map(len, folders))
    names = [{parts[level] for parts in folders} for level in range(depth)]
    found = []
    for level, own in enumerate(names):
        is_last = level == depth - 1
        if _most(own, _KINDS["cameras"]) and "camera" not in found:
            found.append("camera")
        elif _most(own, f"{_KINDS['days']}|{_KINDS['recordings']}"):
            found.append("clip")
        elif is_last and _most(own, rf"{_NAMED_TRACK}|{_PERSON}|\d+" if found else _NAMED_TRACK):
            found.append("track")
        elif not level and depth > 1 and _holds_tracks(own, folders):
            found.append("camera")
        else:
            break
    return tuple(found)


def _holds_tracks(tops: set[str], folders: Collection[Sequence[str]]) -> bool:
    """A camera has more tracks than the site has cameras; a person has fewer than it has people.

    A lone folder of numbered ones may as well be an unpacked archive of people.
    """
    inner = {parts[-1] for parts in folders}
    return (
        len(folders) > len(tops) ** 2
        and not _most(tops, _PERSON)
        and not any(map(is_split_name, tops))
        and _most(inner, rf"{_NAMED_TRACK}|id[ _-]?\d+|\d+" if len(tops) > 1 else _NAMED_TRACK)
    )


def _most(names: Collection[str], pattern: str) -> bool:
    return 2 * sum(bool(re.fullmatch(pattern, name, re.IGNORECASE)) for name in names) > len(names)

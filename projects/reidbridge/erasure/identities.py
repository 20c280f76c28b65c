"""Finding a person by the identity that labelled data gives them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from reidbridge.data.crops import SPLITS
from reidbridge.data.readers.catalog import Entry
from reidbridge.data.readers.identities import plain
from reidbridge.erasure.links import Key, Links, key, of_kind
from reidbridge.errors import UserError, some

_MARKET_STYLE = re.compile(r"(\d+)_c\d")


def link_identities(links: Links, entries: Iterable[str], files: list[tuple[str, Key]]) -> None:
    """Join each identity to its files on disk, and to any of `files` that lay in its folder."""
    for name in entries:
        entry = Entry(name)
        for split in SPLITS:
            with suppress(UserError):
                restarts = split != "train" and entry.benchmark and entry.benchmark.restarts_numbers
                site = f"{name}'s test set" if restarts else name
                for crop in entry.read(split):
                    if crop.identity:
                        links.join(key("identity", site, crop.identity), key("file", crop.path))

    known = {
        (site, _bare(who)): key("identity", site, who) for site, who in of_kind("identity", links)
    }
    for site in {site for site, _ in known}:
        given = Path(site).expanduser()
        roots = tuple(f"{root.absolute()}/" for root in (given, Entry(site).root / given))
        for path, own in files:
            if path.startswith(roots) and (found := known.get((site, _identity_in(Path(path))))):
                links.join(found, own)


def look_up(
    identity: str, site: str | None, links: Links, files: list[tuple[str, Key]]
) -> set[Key]:
    """The keys of the one person of that identity, or none.

    Where no labelled data has the identity, it may be in a run's samples, or name a folder.
    """
    for kind in ("identity", "sampled"):
        known = [(at, who) for at, who in of_kind(kind, links) if site in (None, at)]
        found = [name for name in known if name[1] == identity]
        found = found or [name for name in known if _bare(name[1]) == _bare(identity)]
        if found:
            people = {min(links.group([key(kind, *name)])): name for name in found}
            _refuse_several(identity, [f"{who} of {at}" for at, who in people.values()])
            return set(people)
    folders: dict[Path, set[Key]] = {}
    for path, own in files:
        folder = Path(path).parent
        if folder.name == identity and (site is None or Path(site).absolute() in folder.parents):
            folders.setdefault(folder, set()).add(own)
    _refuse_several(identity, [*map(str, folders)])
    return set().union(*folders.values())


def _refuse_several(identity: str, people: list[str]) -> None:
    if len(people) > 1:
        raise UserError(
            f"{identity} may be several people: {some(people)}.\n"
            "Spell the identity as it stands here, and name its site with --site."
        )


def _identity_in(path: Path) -> str:
    named = _MARKET_STYLE.match(path.name)
    in_split = path.parent.name.lower().startswith(("bounding_box_", *SPLITS))
    return _bare(named[1] if named and in_split else path.parent.name)


def _bare(identity: str) -> str:
    """A Market-style name such as 0007_c1.jpg is read as person 7."""
    name = plain(identity)
    return str(int(name)) if name.isdecimal() else name

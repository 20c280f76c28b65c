"""Finding a person by the identity that a labelled site gave them."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from reidbridge.data.readers.catalog import Entry
from reidbridge.data.readers.identities import plain
from reidbridge.erasure.run import checkpoints_in
from reidbridge.errors import UserError, some

Name = tuple[str, str]  # an entry, and an identity there


def look_up(identity: str, site: str | None, runs: Sequence[Path]) -> dict[Name, list[str]]:
    """The one person of that identity, or nobody, with any pictures needed to find them."""
    known = {name: files for name, files in _everyone(runs).items() if site in (None, name[0])}
    found = [name for name in known if name[1] == identity] or [
        name for name in known if _bare(name[1]) == _bare(identity)
    ]
    if len(found) > 1:
        raise UserError(
            f"{identity} may be several people: {some([f'{who} of {at}' for at, who in found])}.\n"
            "Spell the identity as it stands here, and name its site with --site."
        )
    return {name: known[name] for name in found}


def _everyone(runs: Sequence[Path]) -> dict[Name, list[str]]:
    """Version 1 kept no names, so those of its sites come from their data, with the pictures."""
    people: dict[Name, list[str]] = defaultdict(list)
    labelled = set()
    for _, saved in (found for run in runs for found in checkpoints_in(run)):
        people |= {name: [] for name in saved.progress.people.values()}
        labelled |= {*saved.cfg.DATASETS.NAMES}
        labelled |= {record.name for record in saved.progress.history if not record.clustering}
    for entry in sorted(labelled - {entry for entry, _ in people}):
        with suppress(UserError):
            for crop in Entry(entry).read("train"):
                people[entry, crop.identity or ""].append(crop.path)
    return people


def _bare(identity: str) -> str:
    """A Market-style name such as 0007_c1.jpg is read as person 7."""
    name = plain(identity)
    return str(int(name)) if name.isdecimal() else name

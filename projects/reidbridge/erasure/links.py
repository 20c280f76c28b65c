"""What is certainly one person: copies of a file, a track, a labelled identity and its class."""

import json
from collections.abc import Iterable, Iterator

from scipy.cluster.hierarchy import DisjointSet

Key = str  # names anything that stands for one person


def key(kind: str, *parts: object) -> Key:
    return json.dumps([kind, *map(str, parts)])


def picture(digest: str) -> Key:
    return key("picture", digest)


def digest_in(own: Key) -> str:
    """Of a `picture`. That of any other key fits no file."""
    return json.loads(own)[1]


def of_kind(kind: str, keys: Iterable[Key]) -> list[list[str]]:
    """The parts of each key of that kind."""
    return sorted(json.loads(each)[1:] for each in keys if each.startswith(f'["{kind}"'))


class Links:
    """Keys in groups, each of which is one person."""

    def __init__(self) -> None:
        self._groups = DisjointSet()

    def __iter__(self) -> Iterator[Key]:
        return iter(self._groups)

    def join(self, first: Key, *others: Key) -> None:
        for each in (first, *others):
            self._groups.add(each)
            self._groups.merge(first, each)

    def group(self, keys: Iterable[Key]) -> set[Key]:
        """Those keys, and all that are joined to any of them."""
        found: set[Key] = set()
        for each in keys:
            if each not in found:
                self._groups.add(each)
                found |= self._groups.subset(each)
        return found

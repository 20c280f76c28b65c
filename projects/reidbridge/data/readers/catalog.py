"""From an entry of DATASETS, be it a registered name or a path, to its crops."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from reidbridge.data.crops import Crop, MissingSplit, NotInstalled, Split
from reidbridge.data.readers import cuhk03, generated, lifelong  # noqa: F401  (which register theirs)
from reidbridge.data.readers.benchmarks import Benchmark
from reidbridge.data.readers.folders import Folder, is_named_zero, wrappers
from reidbridge.data.readers.identities import is_junk, is_zero, without_junk
from reidbridge.data.readers.manifest import Manifest, manifest_of
from reidbridge.errors import UserError, suggest
from reidbridge.files import data_places, data_root
from reidbridge.registry import DATASET_REGISTRY, entries


class Entry:
    """A source of crops. Nothing is read until a split is asked for."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.root = data_root()
        self.registered = entries(DATASET_REGISTRY).get(name)

    def read(self, split: Split, labelled: bool = True) -> list[Crop]:
        """The crops of one split; without their identities unless `labelled`."""
        if self._own is not None:
            crops = self._own.read(split, labelled)
            return without_junk(self._with_distractors(crops, split)) if labelled else crops
        if self._copy is not None:
            benchmark, folder = self._copy
            crops = benchmark.read_copy(folder, split)
        elif self.benchmark is not None:
            crops = self.benchmark.read(self.root, split)
        else:
            crops = [
                Crop(str(path), self._identity(identity) if labelled else None, _text(camera))
                for path, identity, camera, *_ in getattr(self._dataset, split)
            ]
        if not crops:
            raise MissingSplit(f"{self.name} has no {split} images.")
        return without_junk(crops) if labelled else [c._replace(identity=None) for c in crops]

    @property
    def is_split(self) -> bool:
        """Whether training and test images are told apart. If not, all serve as any split."""
        return self._own is None or self._own.is_split

    @property
    def is_folder(self) -> bool:
        """Whether it is a user's folder, and not a manifest or a registered data set."""
        return isinstance(self._own, Folder)

    @property
    def manifest(self) -> Path | None:
        return self.path if self.registered is None and self.path.is_file() else None

    @property
    def benchmark(self) -> type[Benchmark] | None:
        """The benchmark that the entry names, or that lies at its path."""
        return self._copy[0] if self._copy else _as_benchmark(self.registered)

    @cached_property
    def path(self) -> Path:
        for path in data_places(self.name):
            if self.name and (path.is_dir() or path.is_file()):
                return manifest_of(path.absolute())
        places = dict.fromkeys(str(path.absolute()) for path in data_places(self.name))
        hint = "" if "/" in self.name else f" {suggest(self.name, entries(DATASET_REGISTRY))}"
        raise NotInstalled(
            f"{self.name!r} is not a folder, a manifest or a registered data set.{hint}\n"
            f"Looked for {' and '.join(places)}."
        )

    @cached_property
    def _copy(self) -> tuple[type[Benchmark], Path] | None:
        """A benchmark whose tree would be misread as a user's folder, and where it lies."""
        if self.registered is not None or self.path.is_file():
            return None
        known = [*filter(None, map(_as_benchmark, entries(DATASET_REGISTRY).values()))]
        found = ((b, folder) for folder in wrappers(self.path) for b in known if b.lies_in(folder))
        return next(found, None)

    @cached_property
    def _own(self) -> Manifest | Folder | None:
        if self.registered is not None or self._copy is not None:
            return None
        return Manifest(self.path) if self.path.is_file() else Folder(self.path)

    def _with_distractors(self, crops: list[Crop], split: Split) -> list[Crop]:
        """Market's 0000 stays nobody when its gallery is sorted into folders or listed."""
        zeros = {crop for crop in crops if is_zero(crop) and is_named_zero(crop.path)}
        if not zeros or not (split == "gallery" if self.is_split else any(map(is_junk, crops))):
            return crops
        with suppress(MissingSplit):
            if self.is_split and any(map(is_zero, self.read("query"))):
                return crops
        return [crop._replace(identity=None) if crop in zeros else crop for crop in crops]

    def _identity(self, given: object) -> str | None:
        """fast-reid's data sets prefix training identities, and list those that mean nobody."""
        bare = str(given).removeprefix(f"{getattr(self._dataset, 'dataset_name', '')}_")
        if bare == "-1":
            return bare
        return None if bare in map(str, getattr(self._dataset, "_junk_pids", ())) else _text(given)

    @cached_property
    def _dataset(self) -> Any:
        assert self.registered is not None
        try:
            return self.registered(root=str(self.root))
        except (AssertionError, OSError, RuntimeError) as error:  # fast-reid's ways to say "absent"
            raise UserError(
                f"{self.name} cannot be read from {self.root.absolute()}: {error}\n"
                "Set FASTREID_DATASETS to the folder that holds it."
            ) from error


@contextmanager
def naming_all_missing(wanted: Iterable[tuple[str, Split]]) -> Iterator[None]:
    """If an entry turns out not to be installed, refuse with all the `wanted` ones that are not."""
    try:
        yield
    except NotInstalled as first:
        missing = {}
        for name, split in wanted:
            with suppress(UserError):  # any other fault can wait its turn
                try:
                    Entry(name).read(split, labelled=False)
                except NotInstalled as fault:
                    missing[name] = f"  {name}: {str(fault).splitlines()[1]}"
        if len(missing) < 2:
            raise
        advice = "Put them there, or set FASTREID_DATASETS to the folder that holds them."
        lines = [f"{len(missing)} data sets are not installed.", *missing.values(), advice]
        raise UserError("\n".join(lines)) from first


def _as_benchmark(registered: object) -> type[Benchmark] | None:
    return (
        registered if isinstance(registered, type) and issubclass(registered, Benchmark) else None
    )


def _text(value: object) -> str | None:
    return None if value is None else str(value)

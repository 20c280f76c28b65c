"""From an entry of DATASETS, be it a registered name or a path, to its crops."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from reidbridge.data import folders
from reidbridge.data.benchmarks import Benchmark
from reidbridge.data.crops import Crop, MissingSplit, Split
from reidbridge.data.manifest import Manifest
from reidbridge.errors import UserError, suggest
from reidbridge.registry import DATASET_REGISTRY, entries


class Entry:
    """A source of crops. Nothing is read until a split is asked for."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.root = Path(os.environ.get("FASTREID_DATASETS", "datasets")).expanduser()
        self.registered = entries(DATASET_REGISTRY).get(name)

    def read(self, split: Split, labelled: bool = True) -> list[Crop]:
        """The crops of one split; without their identities unless `labelled`."""
        if self.registered is None:
            if self.manifest:
                return self.manifest.read(split, labelled)
            return folders.read_folder(self.path, split, labelled)
        if isinstance(self.registered, type) and issubclass(self.registered, Benchmark):
            crops = self.registered.read(self.root, split)
        else:
            crops = [
                Crop(str(path), _text(identity), _text(camera))
                for path, identity, camera, *_ in getattr(self._dataset, split)
            ]
        if not crops:
            raise MissingSplit(f"{self.name} has no {split} images.")
        return crops if labelled else [crop._replace(identity=None) for crop in crops]

    @property
    def is_split(self) -> bool:
        """Whether training and test images are told apart. If not, all serve as any split."""
        if self.registered is not None:
            return True
        return self.manifest.is_split if self.manifest else folders.is_split(self.path)

    @cached_property
    def path(self) -> Path:
        given = Path(self.name).expanduser()
        for path in (given, self.root / given):
            if self.name and (path.is_dir() or path.is_file()):
                return path.absolute()
        places = dict.fromkeys(str(path.absolute()) for path in (given, self.root / given))
        hint = "" if "/" in self.name else f" {suggest(self.name, entries(DATASET_REGISTRY))}"
        raise UserError(
            f"{self.name!r} is not a folder, a manifest or a registered data set.{hint}\n"
            f"Looked for {' and '.join(places)}."
        )

    @cached_property
    def manifest(self) -> Manifest | None:
        return Manifest(self.path) if self.registered is None and self.path.is_file() else None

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


def _text(value: object) -> str | None:
    return None if value is None else str(value)

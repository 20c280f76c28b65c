"""Make fastreid 1.4.0 importable on today's Python and torch, without importing either."""

import collections.abc
import sys
import types
import warnings
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any

_OUTDATED = ("fastreid.data.build", "fastreid.evaluation.testing")


class _LendingLoader(SourceFileLoader):
    """Lends a module two long-removed names for as long as its import takes."""

    def exec_module(self, module: types.ModuleType) -> None:
        six = types.ModuleType("torch._six")
        vars(six)["string_classes"] = (str, bytes)
        sys.modules[six.__name__] = six
        vars(collections)["Mapping"] = collections.abc.Mapping
        try:
            super().exec_module(module)
        finally:
            del sys.modules[six.__name__], vars(collections)["Mapping"]


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _OUTDATED else None
        if spec and spec.origin:
            spec.loader = _LendingLoader(name, spec.origin)
        return spec


# Appended, so that a user's own checkout of fast-reid wins.
sys.path.append(str(Path(__file__).parents[1] / "_vendor"))
sys.meta_path.insert(0, _Finder())
# fast-reid's own code still uses torch's typed storages.
warnings.filterwarnings("ignore", "TypedStorage is deprecated", module="fastreid")

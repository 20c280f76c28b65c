"""Make fastreid 1.4.0 importable on today's Python and torch. Nothing else patches it."""

import collections.abc
import importlib
import sys
import types
import warnings
from pathlib import Path


def _import_fastreid() -> None:
    """Lend fastreid two long-removed names for as long as its import takes."""
    six = types.ModuleType("torch._six")
    vars(six)["string_classes"] = (str, bytes)
    sys.modules[six.__name__] = six
    vars(collections)["Mapping"] = collections.abc.Mapping
    try:
        importlib.import_module("fastreid.engine")
    finally:
        del sys.modules[six.__name__], vars(collections)["Mapping"]


# Appended, so that a user's own checkout of fast-reid wins.
sys.path.append(str(Path(__file__).parents[1] / "_vendor"))
_import_fastreid()
warnings.filterwarnings("ignore", "TypedStorage is deprecated", module="fastreid")

"""A method brings its own keys, and gives them to `add_keys` in its own file.

One that changes the deployed model is a package. Its `keys` module is found without importing the
rest, so that a stored config can be read without torch.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path

from fastreid.config import CfgNode

from reidbridge.config.rules import Condition, Range, Values


@dataclass(frozen=True)
class Keys:
    """All that the config needs to know of a method.

    Args:
        add: puts the keys, with their defaults, on a config.
        choices: the values of each key that takes one of a few.
        ranges: the values of others. Without one, a number is 0 or more.
        conditions: when keys, its own or shared ones, have an effect.
        read_by: for each of its loss heads, the keys that count only with a head that reads them.
        facts: those of `conditions.with_facts` that are different under its trainer.
        implied: the values that the config's others call for, unless the user chose them.
        parts: the keys that name a registered part, each with its table in `reidbridge.registry`.
        site_rules: the keys that hold [SITE, KEY, VALUE, ...] lists.
        never_ignored: the keys that are refused when idle, whoever set them.
        conventions: the keys that a run of config version 1 keeps when it goes on.
        private: the keys that name data or files, which a shared checkpoint leaves out.
        models: the modules that define the networks and heads which its checkpoints name.
    """

    add: Callable[[CfgNode], None] = lambda _: None
    choices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    ranges: Mapping[str, Range] = field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()
    read_by: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    facts: Callable[[Values], Values] = lambda _: {}
    implied: Callable[[Values], Values] = lambda _: {}
    parts: Mapping[str, str] = field(default_factory=dict)
    site_rules: tuple[str, ...] = ()
    never_ignored: tuple[str, ...] = ()
    conventions: tuple[str, ...] = ()
    private: tuple[str, ...] = ()
    models: tuple[str, ...] = ()


_METHODS: list[Keys] = []


def add_keys(keys: Keys) -> None:
    _METHODS.append(keys)


def methods() -> tuple[Keys, ...]:
    _import_packages_keys()
    return tuple(_METHODS)


@cache
def _import_packages_keys() -> None:
    for file in sorted(Path(__file__).parents[1].glob("*/keys.py")):
        import_module(f"reidbridge.{file.parent.name}.keys")

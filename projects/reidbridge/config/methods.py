"""A method brings its own keys, as `KEYS` in the `keys` module of its package."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path

from fastreid.config import CfgNode

from reidbridge.config.rules import Condition, Range, Values


@dataclass(frozen=True)
class Keys:
    """All that the config needs to know of a method. Its module must not import torch.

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

    add: Callable[[CfgNode], None]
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


@cache
def methods() -> tuple[Keys, ...]:
    files = sorted(Path(__file__).parents[1].glob("*/keys.py"))
    return tuple(import_module(f"reidbridge.{file.parent.name}.keys").KEYS for file in files)

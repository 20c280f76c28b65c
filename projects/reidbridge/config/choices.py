"""What the user chose, as opposed to defaults, shipped configs and the configs that runs store."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from fastreid.config import CfgNode

_LAYERS = "__layers__"  # beside yacs's own attributes: cloned and pickled, but never dumped


class Layer(NamedTuple):
    """One file, or the command line."""

    chosen: frozenset[str]
    values: dict[str, Any]  # of every key, once this layer was merged


def chosen(cfg: CfgNode) -> frozenset[str]:
    """The dotted keys set on the command line, or in a config file of the user's own."""
    return frozenset(key for layer in layers(cfg) for key in layer.chosen)


def layers(cfg: CfgNode) -> tuple[Layer, ...]:
    """How the config came about, from its defaults on."""
    return vars(cfg).get(_LAYERS, ())


def record_layer(cfg: CfgNode, keys: Iterable[str] = ()) -> None:
    vars(cfg)[_LAYERS] = (*layers(cfg), Layer(frozenset(keys), dict(leaves(cfg))))


def leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted keys with their values."""
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value

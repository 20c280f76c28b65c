"""What the user chose, as opposed to defaults, shipped configs and the configs that runs store."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from fastreid.config import CfgNode

_LAYERS = "__layers__"  # beside yacs's own attributes: cloned and pickled, but never dumped


class Layer(NamedTuple):
    """The defaults, one file, or the command line."""

    keys: frozenset[str]  # those that it sets
    by_user: bool
    values: dict[str, Any]  # of every key, once this layer was merged


def chosen(cfg: CfgNode) -> frozenset[str]:
    """The dotted keys set on the command line, or in a config file of the user's own."""
    by_user = {key: layer.by_user for layer in layers(cfg) for key in layer.keys}
    return frozenset(filter(by_user.get, by_user))


def layers(cfg: CfgNode) -> tuple[Layer, ...]:
    """How the config came about, in order."""
    return vars(cfg).get(_LAYERS, ())


def record_layer(cfg: CfgNode, keys: Iterable[str] | None = None, by_user: bool = False) -> None:
    """Note that `keys`, or else all keys, have just been set."""
    values = dict(leaves(cfg))
    layer = Layer(frozenset(values if keys is None else keys), by_user, values)
    vars(cfg)[_LAYERS] = (*layers(cfg), layer)


def leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted keys with their values."""
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value

"""The registries that configs name their parts from: fast-reid's four and three more."""

from typing import Any, TypeVar

from fastreid.data.datasets import DATASET_REGISTRY
from fastreid.modeling import BACKBONE_REGISTRY, META_ARCH_REGISTRY, REID_HEADS_REGISTRY
from fastreid.utils.registry import Registry

from reidbridge.errors import UserError, suggest

__all__ = [
    "BACKBONE_REGISTRY",
    "CLUSTERER_REGISTRY",
    "DATASET_REGISTRY",
    "EXEMPLAR_SELECTOR_REGISTRY",
    "META_ARCH_REGISTRY",
    "REID_HEADS_REGISTRY",
    "TRAINER_REGISTRY",
]

Part = TypeVar("Part")

TRAINER_REGISTRY = Registry("TRAINER")
CLUSTERER_REGISTRY = Registry("CLUSTERER")
EXEMPLAR_SELECTOR_REGISTRY = Registry("EXEMPLAR_SELECTOR")


def entries(registry: Registry) -> dict[str, Any]:
    """The live name-to-object table, for which fast-reid has no accessor."""
    return registry._obj_map


def lookup(registry: Registry, name: str, key: str) -> Any:
    """The object that config `key` names."""
    if name not in entries(registry):
        raise UserError(
            f"{key}: {name!r} is not registered. {suggest(name, entries(registry))}\n"
            "If it is your own, name its module with --import."
        )
    return registry.get(name)


def lookup_subclass(registry: Registry, name: str, key: str, base: type[Part]) -> type[Part]:
    """The same where reidbridge can only work with subclasses of `base`."""
    found = lookup(registry, name, key)
    usable = {
        other: part
        for other, part in entries(registry).items()
        if isinstance(part, type) and issubclass(part, base)
    }
    if found not in usable.values():
        raise UserError(
            f"{key}: {name} is not supported, as it is no subclass of reidbridge.{base.__name__}.\n"
            f"Use one of {', '.join(sorted(usable))}, or a subclass of your own."
        )
    return found

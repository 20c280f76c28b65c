"""The registries that configs name their parts from: fast-reid's four and three more."""

from typing import Any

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

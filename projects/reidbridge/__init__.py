"""Person re-ID on new camera networks, without labels (IDM) and without forgetting (KRC).

The names in ``__all__`` are the public interface; all else may change between releases. Importing
the package makes fastreid importable, and loads nothing else. The parts are registered with
fast-reid when a name that needs them is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from reidbridge import compat  # noqa: F401
from reidbridge.errors import UserError

if TYPE_CHECKING:
    from reidbridge.clustering.dbscan import pseudo_labels
    from reidbridge.deploy.embedder import Embedder
    from reidbridge.parts import *  # noqa: F403

# These need no registered part, and so start sooner. The other names are in `parts`.
_STANDALONE = {"Embedder": "deploy.embedder", "pseudo_labels": "clustering.dbscan"}

__all__ = [  # noqa: F405
    "BACKBONE_REGISTRY",
    "CLUSTERER_REGISTRY",
    "DATASET_REGISTRY",
    "EXEMPLAR_SELECTOR_REGISTRY",
    "IDM",
    "META_ARCH_REGISTRY",
    "REID_HEADS_REGISTRY",
    "TRAINER_REGISTRY",
    "Embedder",
    "Encoder",
    "Half",
    "HybridHead",
    "KRCTrainer",
    "Labeller",
    "Labelling",
    "LossHead",
    "ModelPair",
    "Outputs",
    "PairedBaseline",
    "Plan",
    "PlannedSite",
    "Pool",
    "Progress",
    "ReIDModel",
    "Site",
    "SiteRecord",
    "SiteTrainer",
    "StreamPlan",
    "UserError",
    "WithTeacher",
    "add_reidbridge_config",
    "load_config",
    "load_model",
    "pseudo_labels",
    "stages_of",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_STANDALONE.get(name, 'parts')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

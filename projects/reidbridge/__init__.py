"""Person re-ID on new camera networks, without labels (IDM) and without forgetting (KRC).

Importing the package registers its parts with fast-reid. The names in ``__all__`` are the public
interface; all else may change between releases.
"""

from reidbridge import compat  # noqa: F401  (fastreid cannot be imported before it)

# isort: split
from reidbridge.clustering import pseudo_labels
from reidbridge.config import load_config
from reidbridge.deploy import Embedder
from reidbridge.engine import SiteTrainer
from reidbridge.errors import UserError
from reidbridge.idm import IDM
from reidbridge.krc import KRCTrainer
from reidbridge.modeling import Labelling
from reidbridge.modeling import LossHead
from reidbridge.modeling import Outputs
from reidbridge.modeling import PairedBaseline
from reidbridge.modeling.layers.head import HybridHead
from reidbridge.registry import (
    BACKBONE_REGISTRY,
    CLUSTERER_REGISTRY,
    DATASET_REGISTRY,
    EXEMPLAR_SELECTOR_REGISTRY,
    META_ARCH_REGISTRY,
    REID_HEADS_REGISTRY,
    TRAINER_REGISTRY,
)

__all__ = [
    "BACKBONE_REGISTRY",
    "CLUSTERER_REGISTRY",
    "DATASET_REGISTRY",
    "EXEMPLAR_SELECTOR_REGISTRY",
    "IDM",
    "META_ARCH_REGISTRY",
    "REID_HEADS_REGISTRY",
    "TRAINER_REGISTRY",
    "Embedder",
    "HybridHead",
    "KRCTrainer",
    "Labelling",
    "LossHead",
    "Outputs",
    "PairedBaseline",
    "SiteTrainer",
    "UserError",
    "load_config",
    "pseudo_labels",
]

"""Importing this registers every part that a config can name. It also holds the public names."""

# ruff: noqa: F401

from reidbridge import baselines, stock
from reidbridge.checkpoint.format import Progress, SiteRecord
from reidbridge.clustering.dbscan import JaccardDBSCAN
from reidbridge.clustering.labeller import Labeller
from reidbridge.config import add_reidbridge_config, load_config
from reidbridge.data.batches import Half
from reidbridge.data.pool import Pool
from reidbridge.deploy.network import load_model
from reidbridge.engine.plan import Plan
from reidbridge.engine.sites import PlannedSite, Site
from reidbridge.engine.trainer import SiteTrainer
from reidbridge.idm import losses
from reidbridge.idm.meta_arch import IDM
from reidbridge.krc import rehearsal, relations
from reidbridge.krc.pair import ModelPair
from reidbridge.krc.stream import StreamPlan
from reidbridge.krc.trainer import KRCTrainer
from reidbridge.modeling.backbones.stages import stages_of
from reidbridge.modeling.baseline import PairedBaseline
from reidbridge.modeling.interface import Encoder, ReIDModel
from reidbridge.modeling.layers.head import HybridHead
from reidbridge.modeling.losses import cross_entropy, pairwise, proxies, triplet, xbm
from reidbridge.modeling.losses.base import Labelling, LossHead, Outputs
from reidbridge.modeling.teacher import WithTeacher
from reidbridge.registry import (
    BACKBONE_REGISTRY,
    CLUSTERER_REGISTRY,
    DATASET_REGISTRY,
    EXEMPLAR_SELECTOR_REGISTRY,
    META_ARCH_REGISTRY,
    REID_HEADS_REGISTRY,
    TRAINER_REGISTRY,
)

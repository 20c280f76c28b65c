"""The keys that all methods share, added to fast-reid's. docs/reference.md describes each one."""

import fastreid.config
from fastreid.config import CfgNode

from reidbridge.config.methods import methods

CONFIG_VERSION = 2


def get_cfg() -> CfgNode:
    """fast-reid's defaults with reidbridge's keys added."""
    cfg = fastreid.config.get_cfg()
    add_reidbridge_config(cfg)
    return cfg


def add_reidbridge_config(cfg: CfgNode) -> None:
    """Add reidbridge's keys to the config that fast-reid's `get_cfg` gives."""
    cfg.VERSION = CONFIG_VERSION
    cfg.SEED = 0
    cfg.TRAINER = "SiteTrainer"
    # Free keys for users' own registered parts.
    cfg.CUSTOM = CfgNode(new_allowed=True)

    # Unlabelled data. As in NAMES and TESTS, an entry is a registered name or a path.
    cfg.DATASETS.TARGETS = ()
    # Keep this many identities of each labelled entry; 0 keeps all.
    cfg.DATASETS.MAX_IDENTITIES = 0
    # The share of a target's tracks that is not trained on, and scores the model without labels.
    cfg.DATASETS.HELD_OUT = 0.1
    # The boxes of random erasing: "torchvision", as in fast-reid, or "zhong", as first published.
    cfg.INPUT.REA.BOXES = "torchvision"
    # Memory for decoded images on each machine.
    cfg.DATALOADER.CACHE_GB = 8.0

    # 0 is as many steps as show each image of the current site once.
    cfg.SOLVER.ITERS_PER_EPOCH = 0
    # Replaces WARMUP_ITERS when above 0.
    cfg.SOLVER.WARMUP_EPOCHS = 0
    # Each stage of the backbone learns at this share of the next one's rate.
    cfg.SOLVER.LAYER_DECAY = 1.0
    # The momentum of a moving average that replaces the weights after each epoch; 0 has none.
    cfg.SOLVER.EMA = 0.0
    # The newest periodic checkpoints to keep; 0 keeps all.
    cfg.SOLVER.CHECKPOINTS_KEPT = 0
    # Sample retrievals and clusters to store for the report; 0 stores no pictures.
    cfg.TEST.SAMPLES = 6

    _add_model_keys(cfg.MODEL)
    _add_cluster_keys(cfg)
    for method in methods():
        method.add(cfg)


def _add_model_keys(model: CfgNode) -> None:
    model.COMPILE = False
    model.HEADS.SCALE = float(model.HEADS.SCALE)
    # Learn the neck's bias, which fast-reid keeps at 0.
    model.HEADS.NECK_BIAS = False
    # A labelled site's classifier rows: "centroids" of unit-length embeddings, or as "published".
    model.HEADS.NEW_CLASSES = "centroids"
    # "fastreid" or "torchvision": their ResNet stems pool one pixel apart.
    model.BACKBONE.STEM_POOL = "fastreid"

    # Of a ViT of timm's: the first blocks to keep, 0 for all, and the horizontal stripes of
    # patches whose means join the class token.
    model.BACKBONE.BLOCKS = 0
    model.BACKBONE.STRIPES = 0

    # A model that training learns from, and that the verdict must beat.
    model.GUIDE = ""
    # Deploy the guide as a part of the trained model.
    model.JOIN_GUIDE = True

    model.BN = CfgNode()
    # Separate statistics and affine weights for the reference, current and mixed rows.
    model.BN.PER_DOMAIN = False
    # Consecutive images that share statistics; 0 is all that one process holds of a domain.
    model.BN.GROUP_SIZE = 0
    # The groups that running statistics follow: "all", or each half's "first".
    model.BN.RUNNING = "all"

    model.TEACHER = CfgNode()
    # The share of a teacher's weights that survives each step; 1 keeps it frozen.
    model.TEACHER.MOMENTUM = 1.0

    model.LOSSES.XBM = CfgNode()
    # The memory's size as a share of the training images.
    model.LOSSES.XBM.RATIO = 1.0
    # Entries from before re-clustering: "keep", "drop" or "relabel".
    model.LOSSES.XBM.STALE = "keep"
    # Whether a batch that does not fit goes on at the start, or takes the last places.
    model.LOSSES.XBM.WRAP = True
    model.LOSSES.XBM.SCALE = 1.0

    model.LOSSES.PROXY = CfgNode()
    model.LOSSES.PROXY.TEMPERATURE = 0.07
    # The share of a proxy that survives each update.
    model.LOSSES.PROXY.MOMENTUM = 0.2
    model.LOSSES.PROXY.SCALE = 1.0


def _add_cluster_keys(cfg: CfgNode) -> None:
    cfg.CLUSTER = CfgNode()
    cfg.CLUSTER.NAME = "JaccardDBSCAN"
    # 0 takes the radius that gives the most clusters, each time anew.
    cfg.CLUSTER.EPS = 0.6
    cfg.CLUSTER.MIN_SAMPLES = 4
    cfg.CLUSTER.K1 = 30
    cfg.CLUSTER.K2 = 6
    cfg.CLUSTER.CAMERA_AWARE = False
    cfg.CLUSTER.CENTRE_CAMERAS = False
    # Apply those two as published, without asking whether people cross the cameras.
    cfg.CLUSTER.ASSUME_CROSSING = False
    # The weight of the colour histogram in a site's first clustering. It fades with the epochs.
    cfg.CLUSTER.COLOURS = 0.0
    # Read the true identities of TARGETS instead of clustering: an upper bound, not a method.
    cfg.CLUSTER.ORACLE = False

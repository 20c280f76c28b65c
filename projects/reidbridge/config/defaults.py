"""The keys that reidbridge adds to fast-reid's. docs/config.md describes each one."""

import fastreid.config
from fastreid.config import CfgNode

CONFIG_VERSION = 1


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
    # Memory for decoded images on each machine.
    cfg.DATALOADER.CACHE_GB = 8.0

    # 0 is as many steps as show each image of the current site once.
    cfg.SOLVER.ITERS_PER_EPOCH = 0
    # Replaces WARMUP_ITERS when above 0.
    cfg.SOLVER.WARMUP_EPOCHS = 0
    # The newest periodic checkpoints to keep; 0 keeps all.
    cfg.SOLVER.CHECKPOINTS_KEPT = 0
    # Sample retrievals and clusters to store for the report; 0 stores no pictures.
    cfg.TEST.SAMPLES = 6

    _add_model_keys(cfg.MODEL)
    _add_cluster_keys(cfg)
    _add_krc_keys(cfg)


def _add_model_keys(model: CfgNode) -> None:
    model.COMPILE = False
    model.HEADS.SCALE = float(model.HEADS.SCALE)
    # "fastreid" or "torchvision": their ResNet stems pool one pixel apart.
    model.BACKBONE.STEM_POOL = "fastreid"

    model.BN = CfgNode()
    # Separate statistics and affine weights for the reference, current and mixed rows.
    model.BN.PER_DOMAIN = False
    # Consecutive images that share statistics; 0 is all that one process holds of a domain.
    model.BN.GROUP_SIZE = 0

    model.TEACHER = CfgNode()
    # The share of a teacher's weights that survives each step; 1 keeps it frozen.
    model.TEACHER.MOMENTUM = 1.0

    model.IDM = CfgNode()
    # Mix after this stage: 0 is the stem, 1-4 the residual stages, -1 the images themselves.
    model.IDM.STAGE = 0
    # "learned" (Eq. 1), "balanced" (Eq. 1 with a standardised logit) or "beta" (mixup).
    model.IDM.MIXER = "learned"
    model.IDM.REDUCTION = 2
    model.IDM.BETA_ALPHA = 1.0
    # Eq. 9: the weights of the prediction bridge, the feature bridge and the diversity loss.
    model.IDM.MU1 = 0.7
    model.IDM.MU2 = 0.1
    model.IDM.MU3 = 1.0

    model.LOSSES.XBM = CfgNode()
    # The memory's size as a share of the training images.
    model.LOSSES.XBM.RATIO = 1.0
    # Entries from before re-clustering: "keep", "drop" or "relabel".
    model.LOSSES.XBM.STALE = "keep"
    model.LOSSES.XBM.SCALE = 1.0

    model.LOSSES.PROXY = CfgNode()
    model.LOSSES.PROXY.TEMPERATURE = 0.07
    # The share of a proxy that survives each update.
    model.LOSSES.PROXY.MOMENTUM = 0.2
    model.LOSSES.PROXY.SCALE = 1.0

    model.LOSSES.REHEARSAL = CfgNode()
    # The triplet loss of the current half: "soft" (the authors' code) or "hinge" (Eq. 3).
    model.LOSSES.REHEARSAL.TRIPLET = "soft"


def _add_cluster_keys(cfg: CfgNode) -> None:
    cfg.CLUSTER = CfgNode()
    cfg.CLUSTER.NAME = "JaccardDBSCAN"
    cfg.CLUSTER.EPS = 0.6
    cfg.CLUSTER.MIN_SAMPLES = 4
    cfg.CLUSTER.K1 = 30
    cfg.CLUSTER.K2 = 6
    cfg.CLUSTER.CAMERA_AWARE = False
    cfg.CLUSTER.CENTRE_CAMERAS = False
    # Apply those two as published, without asking whether people cross the cameras.
    cfg.CLUSTER.ASSUME_CROSSING = False
    # Read the true identities of TARGETS instead of clustering: an upper bound, not a method.
    cfg.CLUSTER.ORACLE = False


def _add_krc_keys(cfg: CfgNode) -> None:
    cfg.KRC = CfgNode()
    # A finished run to continue from; DATASETS then lists the new sites only.
    cfg.KRC.FROM_RUN = ""
    # The reference half after the first site: "exemplars", "source" (the first site) or "none".
    cfg.KRC.REFERENCE = "exemplars"
    # On the current half: "mean_logits" (the authors' code), "jensen_shannon" (Eq. 1) or "lwf".
    # "replay" is lwf on the reference half, and "none" has no memory model.
    cfg.KRC.DISTILLATION = "mean_logits"
    cfg.KRC.TEMPERATURE = 2.0
    # Train the memory model too (Eq. 8), at this share of the learning rate.
    cfg.KRC.REFRESH = True
    cfg.KRC.MEMORY_LR_FACTOR = 0.1
    # Eq. 9 and Eq. 10.
    cfg.KRC.MODEL_CONSOLIDATION = True
    cfg.KRC.FEATURE_CONSOLIDATION = True
    # In Eq. 10, fade the memory model out on images that look like the newest site.
    cfg.KRC.MEMORY_GATE = False
    # Also train each site alone, for Eq. 12.
    cfg.KRC.FORWARD_TRANSFER = False
    # The entry that scores a site, when it is not the site's own. Meant for PER_SITE.
    cfg.KRC.SITE_TEST = ""
    # [SITE, KEY, VALUE, ...] lists; SITE is an entry or a position from 1.
    cfg.KRC.PER_SITE = []

    cfg.KRC.EXEMPLARS = CfgNode()
    cfg.KRC.EXEMPLARS.SELECTOR = "FarthestFromCentroid"
    cfg.KRC.EXEMPLARS.IDENTITIES = 250
    cfg.KRC.EXEMPLARS.PER_IDENTITY = 2

"""When each key has an effect. A key that neither this nor a method lists always has one."""

import re

from reidbridge.config.methods import methods
from reidbridge.config.rules import (
    CLASSIFIER_KEYS,
    Condition,
    Values,
    among,
    has_teacher,
    under,
    when,
    when_any,
)


def _with_backbone(names: str, *families: str) -> Condition:
    builders = [f"build_{family}_backbone" for family in families]
    return when(under("MODEL.BACKBONE", names), "MODEL.BACKBONE.NAME", *builders)


def _when_enabled(section: str, names: str) -> Condition:
    return when(under(section, names), f"{section}.ENABLED", True)


# These keys count only with a loss head that reads them.
READ_BY = {
    "CrossEntropyLoss": (*CLASSIFIER_KEYS, "MODEL.LOSSES.CE.SCALE"),
    "TripletLoss": ("MODEL.LOSSES.TRI.",),
    "CircleLoss": ("MODEL.LOSSES.CIRCLE.",),
    "Cosface": ("MODEL.LOSSES.COSFACE.",),
    "CameraProxyLoss": ("MODEL.LOSSES.PROXY.",),
    "XBMLoss": under("MODEL.LOSSES", "XBM. TRI.MARGIN TRI.NORM_FEAT TRI.HARD_MINING"),
}

CONDITIONS = (
    Condition(("KD.", "TEST.PRECISE_BN.", "DATALOADER.SET_WEIGHT", "MODEL.QUEUE_SIZE"), None),
    Condition(
        under("MODEL", "LOSSES.FL. LOSSES.CE.ALPHA BACKBONE.SIE_COE HEADS.NUM_CLASSES"), None
    ),
    # The backbone and the head.
    _with_backbone("LAST_STRIDE", "resnet", "resnext", "resnest", "regnet", "effnet", "repvgg"),
    Condition(
        ("MODEL.BACKBONE.WITH_IBN",),
        "a ResNet, ResNeXt or OSNet of fast-reid's, or a ViT of timm's",
        lambda v: re.match("timm/|build_(resnet|resnext|osnet)_", v["MODEL.BACKBONE.NAME"]),
    ),
    Condition(
        under("MODEL.BACKBONE", "DEPTH NORM STEM_POOL"),
        "a backbone of fast-reid's",
        lambda v: not v["MODEL.BACKBONE.NAME"].startswith("timm/"),
    ),
    Condition(
        under("MODEL.BACKBONE", "BLOCKS STRIPES"),
        "a ViT of timm's",
        lambda v: v["MODEL.BACKBONE.NAME"].startswith("timm/"),
    ),
    when_any(("MODEL.JOIN_GUIDE",), "MODEL.GUIDE"),
    _with_backbone("WITH_SE", "resnet"),
    _with_backbone("WITH_NL", "resnet", "resnext"),
    _with_backbone("STRIDE_SIZE DROP_PATH_RATIO DROP_RATIO ATT_DROP_RATE", "vit"),
    when(("MODEL.BACKBONE.WITH_NL",), "MODEL.BACKBONE.DEPTH", "50x", "101x"),
    Condition(
        ("MODEL.BACKBONE.NORM",),
        "a backbone with batch norms",
        lambda v: v["MODEL.BACKBONE.NAME"] != "build_vit_backbone",
    ),
    when(("MODEL.BACKBONE.PRETRAIN_PATH",), "MODEL.BACKBONE.PRETRAIN", True),
    Condition(
        under("MODEL.BACKBONE", "PRETRAIN PRETRAIN_PATH"),
        "a start without MODEL.WEIGHTS",
        lambda v: not v["MODEL.WEIGHTS"],
        refused=False,
    ),
    when(under("MODEL.HEADS", "NORM NECK_BIAS"), "MODEL.HEADS.WITH_BNNECK", True),
    when_any(("MODEL.HEADS.NECK_FEAT",), "MODEL.HEADS.WITH_BNNECK", "MODEL.HEADS.EMBEDDING_DIM"),
    when(
        ("MODEL.HEADS.MARGIN",),
        "MODEL.HEADS.CLS_LAYER",
        "ArcSoftmax",
        "CosSoftmax",
        "CircleSoftmax",
    ),
    # The losses.
    when_any(under("MODEL.LOSSES.XBM", "STALE SCALE"), "MODEL.LOSSES.XBM.RATIO"),
    Condition(
        ("MODEL.TEACHER.",),
        "a teacher, which comes with a loss head that sets needs_teacher",
        has_teacher,
    ),
    # Clustering.
    Condition(
        ("CLUSTER.", "DATASETS.HELD_OUT", "MODEL.LOSSES.XBM.STALE"),
        "an unlabelled site in DATASETS.TARGETS",
        lambda v: v["DATASETS.TARGETS"],
        refused=False,
    ),
    when(
        under("CLUSTER", "NAME EPS MIN_SAMPLES K1 K2 COLOURS")
        + under("CLUSTER", "CAMERA_AWARE CENTRE_CAMERAS ASSUME_CROSSING"),
        "CLUSTER.ORACLE",
        False,
    )._replace(refused=False),
    when_any(("CLUSTER.ASSUME_CROSSING",), "CLUSTER.CAMERA_AWARE", "CLUSTER.CENTRE_CAMERAS"),
    # Batches.
    _when_enabled("INPUT.CROP", "SIZE SCALE RATIO"),
    _when_enabled("INPUT.PADDING", "MODE SIZE"),
    _when_enabled("INPUT.CJ", "BRIGHTNESS CONTRAST SATURATION HUE"),
    _when_enabled("INPUT.REA", "VALUE BOXES"),
    *(
        condition
        for name in ("AUGMIX", "AUTOAUG", "CJ", "FLIP", "REA", "RPT")
        for condition in (
            _when_enabled(f"INPUT.{name}", "PROB"),
            when_any((f"INPUT.{name}.ENABLED",), f"INPUT.{name}.PROB"),
        )
    ),
    Condition(
        ("DATALOADER.NUM_INSTANCE",),
        "an identity sampler in DATALOADER.SAMPLER_TRAIN",
        lambda v: v["draws_identities"],
        refused=False,  # the batch size must still be a multiple of it
    ),
    # The solver.
    when(under("SOLVER", "MOMENTUM NESTEROV"), "SOLVER.OPT", "SGD"),
    when(under("SOLVER", "STEPS GAMMA"), "SOLVER.SCHED", "MultiStepLR"),
    when(under("SOLVER", "DELAY_EPOCHS ETA_MIN_LR"), "SOLVER.SCHED", "CosineAnnealingLR"),
    when_any(("SOLVER.GAMMA",), "SOLVER.STEPS"),
    when(("SOLVER.WARMUP_ITERS",), "SOLVER.WARMUP_EPOCHS", 0),
    when_any(
        under("SOLVER", "WARMUP_FACTOR WARMUP_METHOD"),
        "SOLVER.WARMUP_ITERS",
        "SOLVER.WARMUP_EPOCHS",
    ),
    when_any(("MODEL.FREEZE_LAYERS",), "SOLVER.FREEZE_ITERS"),
    when_any(("SOLVER.FREEZE_ITERS",), "MODEL.FREEZE_LAYERS"),
    _when_enabled("SOLVER.CLIP_GRADIENTS", "CLIP_TYPE CLIP_VALUE NORM_TYPE"),
    when(("SOLVER.CLIP_GRADIENTS.NORM_TYPE",), "SOLVER.CLIP_GRADIENTS.CLIP_TYPE", "norm"),
    # Scoring.
    _when_enabled("TEST.AQE", "ALPHA QE_TIME QE_K"),
    _when_enabled("TEST.RERANK", "K1 K2 LAMBDA"),
    Condition(
        under("TEST", "EVAL_PERIOD METRIC AQE. RERANK. ROC."),
        "a test set in DATASETS.TESTS",
        lambda v: v["scored"],
        refused=False,
    ),
)


def with_facts(values: Values) -> Values:
    """With what the keys amount to, which a method's trainer may see differently."""
    known = {
        **values,
        "losses": values["MODEL.LOSSES.NAME"],
        "two_halves": bool(values["DATASETS.NAMES"] and values["DATASETS.TARGETS"]),
        "draws_identities": values["DATALOADER.SAMPLER_TRAIN"] != "TrainingSampler",
        "scored": bool(values["DATASETS.TESTS"]),
    }
    for method in methods():
        known |= method.facts(known)
    return known


def unmet(key: str, values: Values) -> list[Condition]:
    """What keeps `key` from having an effect, the most telling first."""
    rules = [rule for method in methods() for rule in method.conditions]
    tables = (READ_BY, *(method.read_by for method in methods()))
    if heads := [head for table in tables for head in table if among(key, table[head])]:
        needs = f"{' or '.join(sorted(heads))} in MODEL.LOSSES.NAME"
        rules.append(Condition((key,), needs, lambda v: set(heads) & set(v["losses"])))
    known = with_facts(values)
    return [rule for rule in (*rules, *CONDITIONS) if rule.covers(key) and not rule.holds(known)]

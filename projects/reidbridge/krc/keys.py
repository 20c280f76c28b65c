"""KRC's config keys. docs/reference.md describes each one."""

from fastreid.config import CfgNode

from reidbridge.config.methods import Keys, add_keys
from reidbridge.config.rules import (
    CLASSIFIER_KEYS,
    POSITIVE,
    SHARE,
    Condition,
    Values,
    derives_from,
    has_teacher,
    under,
    when,
)

SHORT_NAMES = {
    "mean_logits": "MeanLogitsLoss",
    "jensen_shannon": "JensenShannonLoss",
    "lwf": "LwFLoss",
    "replay": "ReplayLoss",
    "relations": "RelationLoss",
    "features": "FeatureReplayLoss",
}
_STREAM = "TRAINER KRCTrainer, as in configs/KRC/Base-KRC.yml"
_PAIR_KEYS = under("KRC", "MEMORY_GATE MODEL_CONSOLIDATION FEATURE_CONSOLIDATION")
_MEMORY_KEYS = (*under("KRC", "TEMPERATURE REFRESH MEMORY_LR_FACTOR"), *_PAIR_KEYS)


def _add(cfg: CfgNode) -> None:
    cfg.KRC = CfgNode()
    # A finished run to continue from; DATASETS then lists the new sites only.
    cfg.KRC.FROM_RUN = ""
    # The reference half after the first site: "exemplars", "source" (the first site) or "none".
    cfg.KRC.REFERENCE = "exemplars"
    # A loss head that needs a teacher, by its class's name or one of `SHORT_NAMES`, or "none".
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
    # Above 0, each site ends with one network, in which the memory model has this share.
    cfg.KRC.MERGE = 0.0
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

    cfg.MODEL.LOSSES.RELATIONS = CfgNode({"SCALE": 1.0})
    cfg.MODEL.LOSSES.REHEARSAL = CfgNode()
    # The triplet loss of the current half: "soft" (the authors' code) or "hinge" (Eq. 3).
    cfg.MODEL.LOSSES.REHEARSAL.TRIPLET = "soft"


def _implied(values: Values) -> Values:
    """KRC.FROM_RUN makes a stream of a recipe for one site, which ends each site as one network."""
    has_source = values["DATASETS.NAMES"] and values["DATASETS.TARGETS"]
    if not values["KRC.FROM_RUN"] or values["TRAINER"] != "SiteTrainer" or has_source:
        return {}
    return {
        "TRAINER": "KRCTrainer",
        "KRC.DISTILLATION": "features",
        "KRC.REFRESH": False,
        "KRC.MERGE": 0.25,
        "KRC.EXEMPLARS.IDENTITIES": 500,
        "KRC.EXEMPLARS.PER_IDENTITY": 8,
    }


def _is_stream(values: Values) -> bool:
    return derives_from(values["TRAINER"], "KRCTrainer")


def _facts(values: Values) -> Values:
    if not _is_stream(values):
        return {}
    given = values["KRC.DISTILLATION"]
    distillation = [] if given == "none" else [SHORT_NAMES.get(given, given)]
    return {
        "losses": [*values["losses"], *distillation],
        "two_halves": values["KRC.REFERENCE"] != "none",
        "draws_identities": True,
        "scored": True,
    }


_KEYS = Keys(
    add=_add,
    choices={
        "KRC.REFERENCE": ("exemplars", "source", "none"),
        "MODEL.LOSSES.REHEARSAL.TRIPLET": ("soft", "hinge"),
    },
    ranges={
        **dict.fromkeys(
            under("KRC", "TEMPERATURE EXEMPLARS.IDENTITIES EXEMPLARS.PER_IDENTITY"), POSITIVE
        ),
        "KRC.MERGE": SHARE,
    },
    conditions=(
        Condition(("KRC.",), _STREAM, _is_stream, but=("KRC.TEMPERATURE",), on_trainer=True),
        Condition(
            ("KRC.TEMPERATURE",),
            _STREAM,
            lambda v: _is_stream(v) or has_teacher(v),
            on_trainer=True,
        ),
        Condition(_MEMORY_KEYS, "a memory model: a KRC.DISTILLATION other than none", has_teacher),
        when(_PAIR_KEYS, "KRC.MERGE", 0),
        when(("KRC.MEMORY_LR_FACTOR",), "KRC.REFRESH", True),
        when(("KRC.MEMORY_GATE",), "KRC.FEATURE_CONSOLIDATION", True),
        when(("KRC.MEMORY_GATE",), "KRC.REFERENCE", "exemplars", "source"),
        when(("KRC.EXEMPLARS.",), "KRC.REFERENCE", "exemplars"),
        Condition(
            ("MODEL.TEACHER.MOMENTUM",),
            "a memory model that is not trained: KRC.REFRESH False",
            lambda v: not (_is_stream(v) and has_teacher(v) and v["KRC.REFRESH"]),
        ),
        Condition(
            ("MODEL.WEIGHTS",),
            "a start without KRC.FROM_RUN, which brings its own weights",
            lambda v: not (_is_stream(v) and v["KRC.FROM_RUN"]) or v["KRC.FORWARD_TRANSFER"],
        ),
        Condition(
            under("MODEL.BACKBONE", "PRETRAIN PRETRAIN_PATH"),
            "a start without MODEL.WEIGHTS or KRC.FROM_RUN",
            lambda v: not v["KRC.FROM_RUN"],
            refused=False,
        ),
    ),
    read_by={
        "RehearsalLoss": (*CLASSIFIER_KEYS, *under("MODEL.LOSSES", "CE.SCALE TRI. REHEARSAL.")),
        **dict.fromkeys(SHORT_NAMES.values(), ("KRC.TEMPERATURE",)),
        **dict.fromkeys(("RelationLoss", "FeatureReplayLoss"), ("MODEL.LOSSES.RELATIONS.",)),
    },
    facts=_facts,
    implied=_implied,
    parts={"KRC.EXEMPLARS.SELECTOR": "EXEMPLAR_SELECTOR_REGISTRY"},
    site_rules=("KRC.PER_SITE",),
    never_ignored=("KRC.FROM_RUN",),  # starting afresh is never what was meant
    private=under("KRC", "FROM_RUN PER_SITE SITE_TEST"),
    models=("reidbridge.krc.pair",),
)
add_keys(_KEYS)

"""When each key has an effect. A key that is not listed here always has one."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from reidbridge.registry import META_ARCH_REGISTRY, entries

# Dotted keys to values, with the trainer's class as the value of TRAINER.
Values = Mapping[str, Any]


class Condition(NamedTuple):
    keys: tuple[str, ...]  # whole keys, or sections with their final dot
    needs: str | None  # None for a key that nothing reads
    holds: Callable[[Values], Any] = lambda _: False
    refused: bool = True  # or only logged, where one config sensibly serves runs on other data

    def covers(self, key: str) -> bool:
        return any(key == own or (own[-1] == "." and key.startswith(own)) for own in self.keys)


def is_stream(values: Values) -> bool:
    return _derives_from(values["TRAINER"], "KRCTrainer")


def _derives_from(part: Any, base: str) -> bool:
    return any(ancestor.__name__ == base for ancestor in getattr(part, "__mro__", ()))


def _is_idm(values: Values) -> bool:
    return _derives_from(entries(META_ARCH_REGISTRY).get(values["MODEL.META_ARCHITECTURE"]), "IDM")


def _has_two_halves(values: Values) -> bool:
    return values["KRC.REFERENCE"] != "none" if is_stream(values) else values["DATASETS.TARGETS"]


def _under(section: str, names: str) -> tuple[str, ...]:
    return tuple(f"{section}.{name}" for name in names.split())


def _with(keys: tuple[str, ...], switch: str, *settings: Any) -> Condition:
    needs = f"{switch} {' or '.join(map(str, settings))}"
    return Condition(keys, needs, lambda v: v[switch] in settings)


def _with_any(keys: tuple[str, ...], *switches: str) -> Condition:
    """One of the switches is on, above 0 or not empty."""
    return Condition(
        keys, f"{' or '.join(switches)} to be set", lambda v: any(map(v.get, switches))
    )


def _with_loss(keys: tuple[str, ...], *heads: str) -> Condition:
    needs = f"{' or '.join(heads)} in MODEL.LOSSES.NAME"
    return Condition(keys, needs, lambda v: set(heads) & set(v["MODEL.LOSSES.NAME"]))


def _with_backbone(names: str, *families: str) -> Condition:
    builders = [f"build_{family}_backbone" for family in families]
    return _with(_under("MODEL.BACKBONE", names), "MODEL.BACKBONE.NAME", *builders)


def _when_enabled(section: str, names: str) -> Condition:
    return _with(_under(section, names), f"{section}.ENABLED", True)


_MIXTURE_LOSSES = {"BridgePredictionLoss", "BridgeFeatureLoss", "DiversityLoss"}
_CLASSIFYING = ("CrossEntropyLoss", "RehearsalLoss", "BridgePredictionLoss")
_MIXTURES = "two halves to mix: DATASETS.TARGETS, or in a stream a KRC.REFERENCE"

CONDITIONS = (
    Condition(("KD.", "TEST.PRECISE_BN.", "DATALOADER.SET_WEIGHT", "MODEL.QUEUE_SIZE"), None),
    Condition(
        _under("MODEL", "LOSSES.FL. LOSSES.CE.ALPHA BACKBONE.SIE_COE HEADS.NUM_CLASSES"), None
    ),
    # The backbone and the head.
    _with_backbone("LAST_STRIDE", "resnet", "resnext", "resnest", "regnet", "effnet", "repvgg"),
    _with_backbone("WITH_IBN", "resnet", "resnext", "osnet"),
    _with_backbone("WITH_SE", "resnet"),
    _with_backbone("WITH_NL", "resnet", "resnext"),
    _with_backbone("STRIDE_SIZE DROP_PATH_RATIO DROP_RATIO ATT_DROP_RATE", "vit"),
    _with(("MODEL.BACKBONE.WITH_NL",), "MODEL.BACKBONE.DEPTH", "50x", "101x"),
    Condition(
        ("MODEL.BACKBONE.NORM",),
        "a backbone with batch norms",
        lambda v: v["MODEL.BACKBONE.NAME"] != "build_vit_backbone",
    ),
    _with(("MODEL.BACKBONE.PRETRAIN_PATH",), "MODEL.BACKBONE.PRETRAIN", True),
    Condition(
        _under("MODEL.BACKBONE", "PRETRAIN PRETRAIN_PATH"),
        "a start without MODEL.WEIGHTS or KRC.FROM_RUN",
        lambda v: not (v["MODEL.WEIGHTS"] or v["KRC.FROM_RUN"]),
        refused=False,
    ),
    Condition(
        ("MODEL.WEIGHTS",),
        "a start without KRC.FROM_RUN, which brings its own weights",
        lambda v: not (is_stream(v) and v["KRC.FROM_RUN"]) or v["KRC.FORWARD_TRANSFER"],
    ),
    _with(("MODEL.HEADS.NORM",), "MODEL.HEADS.WITH_BNNECK", True),
    _with_any(("MODEL.HEADS.NECK_FEAT",), "MODEL.HEADS.WITH_BNNECK", "MODEL.HEADS.EMBEDDING_DIM"),
    _with(
        ("MODEL.HEADS.MARGIN",),
        "MODEL.HEADS.CLS_LAYER",
        "ArcSoftmax",
        "CosSoftmax",
        "CircleSoftmax",
    ),
    # The losses.
    _with_loss(
        _under("MODEL", "HEADS.CLS_LAYER HEADS.MARGIN HEADS.SCALE LOSSES.CE.EPSILON"), *_CLASSIFYING
    ),
    _with_loss(("MODEL.LOSSES.CE.SCALE",), "CrossEntropyLoss", "RehearsalLoss"),
    _with_loss(("MODEL.LOSSES.TRI.SCALE",), "TripletLoss", "RehearsalLoss"),
    _with_loss(("MODEL.LOSSES.TRI.",), "TripletLoss", "RehearsalLoss", "XBMLoss"),
    _with_loss(("MODEL.LOSSES.CIRCLE.",), "CircleLoss"),
    _with_loss(("MODEL.LOSSES.COSFACE.",), "Cosface"),
    _with_loss(("MODEL.LOSSES.PROXY.",), "CameraProxyLoss"),
    _with_loss(("MODEL.LOSSES.REHEARSAL.",), "RehearsalLoss"),
    _with_loss(("MODEL.LOSSES.XBM.",), "XBMLoss"),
    _with_any(_under("MODEL.LOSSES.XBM", "STALE SCALE"), "MODEL.LOSSES.XBM.RATIO"),
    # IDM.
    Condition(("MODEL.IDM.",), "MODEL.META_ARCHITECTURE IDM", _is_idm),
    Condition(("MODEL.IDM.",), _MIXTURES, _has_two_halves),
    Condition(
        ("MODEL.META_ARCHITECTURE",), _MIXTURES, lambda v: _has_two_halves(v) or not _is_idm(v)
    ),
    Condition(
        ("MODEL.LOSSES.NAME",),
        f"{_MIXTURES}, for the bridge and diversity losses",
        lambda v: _has_two_halves(v) or not _MIXTURE_LOSSES & set(v["MODEL.LOSSES.NAME"]),
    ),
    _with(_under("MODEL.IDM", "REDUCTION MU3"), "MODEL.IDM.MIXER", "learned", "balanced"),
    _with(("MODEL.IDM.BETA_ALPHA",), "MODEL.IDM.MIXER", "beta"),
    _with_loss(("MODEL.IDM.MU1",), "BridgePredictionLoss"),
    _with_loss(("MODEL.IDM.MU2",), "BridgeFeatureLoss"),
    _with_loss(("MODEL.IDM.MU3",), "DiversityLoss"),
    # Clustering.
    Condition(
        ("CLUSTER.", "MODEL.LOSSES.XBM.STALE"),
        "an unlabelled site in DATASETS.TARGETS",
        lambda v: v["DATASETS.TARGETS"],
        refused=False,
    ),
    _with(
        _under("CLUSTER", "NAME EPS MIN_SAMPLES K1 K2 CAMERA_AWARE CENTRE_CAMERAS ASSUME_CROSSING"),
        "CLUSTER.ORACLE",
        False,
    )._replace(refused=False),
    _with_any(("CLUSTER.ASSUME_CROSSING",), "CLUSTER.CAMERA_AWARE", "CLUSTER.CENTRE_CAMERAS"),
    # KRC.
    Condition(("KRC.",), "TRAINER KRCTrainer, as in configs/KRC/Base-KRC.yml", is_stream),
    Condition(
        _under(
            "KRC",
            "TEMPERATURE REFRESH MEMORY_LR_FACTOR MEMORY_GATE "
            "MODEL_CONSOLIDATION FEATURE_CONSOLIDATION",
        ),
        "a memory model: a KRC.DISTILLATION other than none",
        lambda v: v["KRC.DISTILLATION"] != "none",
    ),
    _with(("KRC.MEMORY_LR_FACTOR",), "KRC.REFRESH", True),
    _with(("KRC.MEMORY_GATE",), "KRC.FEATURE_CONSOLIDATION", True),
    _with(("KRC.MEMORY_GATE",), "KRC.REFERENCE", "exemplars", "source"),
    _with(("KRC.EXEMPLARS.",), "KRC.REFERENCE", "exemplars"),
    # Batches.
    _when_enabled("INPUT.CROP", "SIZE SCALE RATIO"),
    _when_enabled("INPUT.PADDING", "MODE SIZE"),
    _when_enabled("INPUT.CJ", "BRIGHTNESS CONTRAST SATURATION HUE"),
    _when_enabled("INPUT.REA", "VALUE"),
    *(
        condition
        for name in ("AUGMIX", "AUTOAUG", "CJ", "FLIP", "REA", "RPT")
        for condition in (
            _when_enabled(f"INPUT.{name}", "PROB"),
            _with_any((f"INPUT.{name}.ENABLED",), f"INPUT.{name}.PROB"),
        )
    ),
    Condition(
        ("DATALOADER.NUM_INSTANCE",),
        "an identity sampler in DATALOADER.SAMPLER_TRAIN",
        lambda v: v["DATALOADER.SAMPLER_TRAIN"] != "TrainingSampler" or is_stream(v),
        refused=False,  # the batch size must still be a multiple of it
    ),
    # The solver.
    _with(_under("SOLVER", "MOMENTUM NESTEROV"), "SOLVER.OPT", "SGD"),
    _with(_under("SOLVER", "STEPS GAMMA"), "SOLVER.SCHED", "MultiStepLR"),
    _with(_under("SOLVER", "DELAY_EPOCHS ETA_MIN_LR"), "SOLVER.SCHED", "CosineAnnealingLR"),
    _with_any(("SOLVER.GAMMA",), "SOLVER.STEPS"),
    _with(("SOLVER.WARMUP_ITERS",), "SOLVER.WARMUP_EPOCHS", 0),
    _with_any(
        _under("SOLVER", "WARMUP_FACTOR WARMUP_METHOD"),
        "SOLVER.WARMUP_ITERS",
        "SOLVER.WARMUP_EPOCHS",
    ),
    _with_any(("MODEL.FREEZE_LAYERS",), "SOLVER.FREEZE_ITERS"),
    _with_any(("SOLVER.FREEZE_ITERS",), "MODEL.FREEZE_LAYERS"),
    _when_enabled("SOLVER.CLIP_GRADIENTS", "CLIP_TYPE CLIP_VALUE NORM_TYPE"),
    _with(("SOLVER.CLIP_GRADIENTS.NORM_TYPE",), "SOLVER.CLIP_GRADIENTS.CLIP_TYPE", "norm"),
    # Scoring.
    _when_enabled("TEST.AQE", "ALPHA QE_TIME QE_K"),
    _when_enabled("TEST.RERANK", "K1 K2 LAMBDA"),
    Condition(
        _under("TEST", "EVAL_PERIOD METRIC AQE. RERANK. ROC."),
        "a test set in DATASETS.TESTS",
        lambda v: v["DATASETS.TESTS"] or is_stream(v),
        refused=False,
    ),
)


def unmet(key: str, values: Values) -> list[Condition]:
    """What keeps `key` from having an effect."""
    return [rule for rule in CONDITIONS if rule.covers(key) and not rule.holds(values)]

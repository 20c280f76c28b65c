"""The values that each key may take."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from reidbridge.config.methods import methods
from reidbridge.config.rules import POSITIVE, SHARE, Range
from reidbridge.errors import UserError, suggest

_CHOICES: dict[str, Sequence[str]] = {
    "DATALOADER.SAMPLER_TRAIN": (
        "BalancedIdentitySampler",
        "MultipleGallerySampler",
        "NaiveIdentitySampler",
        "TrainingSampler",
    ),
    "INPUT.PADDING.MODE": ("constant", "edge", "reflect", "symmetric"),
    "INPUT.REA.BOXES": ("torchvision", "zhong"),
    "MODEL.BN.RUNNING": ("all", "first"),
    "MODEL.BACKBONE.NORM": ("BN", "FrozenBN"),
    "MODEL.BACKBONE.STEM_POOL": ("fastreid", "torchvision"),
    "MODEL.HEADS.NECK_FEAT": ("before", "after"),
    "MODEL.HEADS.NEW_CLASSES": ("centroids", "published"),
    "MODEL.HEADS.NORM": ("BN",),
    "MODEL.LOSSES.XBM.STALE": ("keep", "drop", "relabel"),
    "SOLVER.CLIP_GRADIENTS.CLIP_TYPE": ("norm", "value"),
    "SOLVER.OPT": ("Adam", "AdamW", "SGD"),
    "SOLVER.SCHED": ("MultiStepLR", "CosineAnnealingLR"),
    "SOLVER.WARMUP_METHOD": ("linear", "constant", "by_epoch"),
    "TEST.METRIC": ("cosine", "euclidean"),
}

_POSITIVE = (
    "CLUSTER.K1",
    "CLUSTER.K2",
    "CLUSTER.MIN_SAMPLES",
    "DATALOADER.NUM_INSTANCE",
    "MODEL.LOSSES.PROXY.TEMPERATURE",
    "SOLVER.BASE_LR",
    "SOLVER.IMS_PER_BATCH",
    "SOLVER.MAX_EPOCH",
    "TEST.AQE.QE_K",
    "TEST.IMS_PER_BATCH",
    "TEST.RERANK.K1",
    "TEST.RERANK.K2",
)
_SHARES = (
    "CLUSTER.COLOURS",
    "INPUT.FLIP.PROB",
    "INPUT.REA.PROB",
    "MODEL.LOSSES.CE.EPSILON",
    "MODEL.LOSSES.PROXY.MOMENTUM",
    "MODEL.TEACHER.MOMENTUM",
    "SOLVER.LAYER_DECAY",
    "TEST.RERANK.LAMBDA",
)

# fast-reid's keys for features that this trainer lacks: setting one must not pass silently.
_UNSUPPORTED = (
    "DATALOADER.SET_WEIGHT",
    "KD.EMA.ENABLED",
    "KD.MODEL_CONFIG",
    "KD.MODEL_WEIGHTS",
    "TEST.PRECISE_BN.ENABLED",
)


def _all_of(values: list[Any], *kinds: type) -> bool:
    return all(type(value) in kinds for value in values)


_SIZE = Range("[height, width]", lambda v: len(v) == 2 and _all_of(v, int) and min(v) > 0)
_COLOUR = Range("three numbers", lambda v: len(v) == 3 and _all_of(v, int, float))
_RANGES = {
    **dict.fromkeys(_POSITIVE, POSITIVE),
    **dict.fromkeys(_SHARES, SHARE),
    **dict.fromkeys(("INPUT.SIZE_TRAIN", "INPUT.SIZE_TEST"), _SIZE),
    **dict.fromkeys(("MODEL.PIXEL_MEAN", "MODEL.PIXEL_STD", "INPUT.REA.VALUE"), _COLOUR),
    **dict.fromkeys(("CLUSTER.EPS", "SOLVER.EMA"), Range("between 0 and 1", lambda v: 0 <= v < 1)),
    "DATASETS.HELD_OUT": Range("from 0 to 0.5", lambda v: 0 <= v <= 0.5),
    "MODEL.BACKBONE.LAST_STRIDE": Range("1 or 2", lambda v: v in (1, 2)),
    "SOLVER.STEPS": Range("a list of epochs", lambda v: _all_of(v, int)),
}
_NOT_NEGATIVE = Range("0 or more", lambda v: type(v) not in (int, float) or 0 <= v < math.inf)


def validate(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    """Refuse the first value out of range. Both arguments map dotted keys to values."""
    choices, ranges = dict(_CHOICES), dict(_RANGES)
    for method in methods():
        choices |= method.choices
        ranges |= method.ranges
    for key, default in defaults.items():
        value = values[key]
        if key in choices:
            check_choice(key, value, choices[key])
        if key in _UNSUPPORTED and value != default:
            raise UserError(f"reidbridge does not support {key}. Leave it at {default!r}.")
        expected, holds = ranges.get(key, _NOT_NEGATIVE)
        if not holds(value):
            raise UserError(f"{key} must be {expected}, not {value!r}.")


def check_choice(key: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UserError(f"{key} cannot be {value!r}. {suggest(value, choices)}")

"""IDM's config keys. docs/reference.md describes each one."""

from fastreid.config import CfgNode

from reidbridge.config.methods import Keys, add_keys
from reidbridge.config.rules import (
    CLASSIFIER_KEYS,
    POSITIVE,
    SHARE,
    Condition,
    Range,
    Values,
    derives_from,
    registered,
    under,
    when,
)

_READ_BY = {
    "BridgePredictionLoss": ("MODEL.IDM.MU1", *CLASSIFIER_KEYS),
    "BridgeFeatureLoss": ("MODEL.IDM.MU2",),
    "DiversityLoss": ("MODEL.IDM.MU3",),
}
_MIXTURES = "two halves to mix: DATASETS.TARGETS, or in a stream a KRC.REFERENCE"


def _add(cfg: CfgNode) -> None:
    idm = cfg.MODEL.IDM = CfgNode()
    # Mix after this stage: 0 is the stem, 1-4 the residual stages, -1 the images themselves.
    idm.STAGE = 0
    # "learned" (Eq. 1), "balanced" (Eq. 1 with a standardised logit) or "beta" (mixup).
    idm.MIXER = "learned"
    idm.REDUCTION = 2
    # Added to the source's logit at the start, and taken from the target's.
    idm.SOURCE_BIAS = 0.0
    idm.BETA_ALPHA = 1.0
    # Eq. 9: the weights of the prediction bridge, the feature bridge and the diversity loss.
    idm.MU1 = 0.7
    idm.MU2 = 0.1
    idm.MU3 = 1.0


def _is_idm(values: Values) -> bool:
    return derives_from(registered("META_ARCH_REGISTRY", values["MODEL.META_ARCHITECTURE"]), "IDM")


_KEYS = Keys(
    add=_add,
    choices={"MODEL.IDM.MIXER": ("learned", "balanced", "beta")},
    ranges={
        "MODEL.IDM.STAGE": Range("-1 or more", lambda v: v >= -1),
        "MODEL.IDM.REDUCTION": POSITIVE,
        "MODEL.IDM.BETA_ALPHA": POSITIVE,
        "MODEL.IDM.MU1": SHARE,
    },
    conditions=(
        Condition(("MODEL.IDM.",), "MODEL.META_ARCHITECTURE IDM", _is_idm),
        Condition(("MODEL.IDM.",), _MIXTURES, lambda v: v["two_halves"]),
        Condition(
            ("MODEL.META_ARCHITECTURE",), _MIXTURES, lambda v: v["two_halves"] or not _is_idm(v)
        ),
        Condition(
            ("MODEL.LOSSES.NAME",),
            f"{_MIXTURES}, for the bridge and diversity losses",
            lambda v: v["two_halves"] or _READ_BY.keys().isdisjoint(v["losses"]),
        ),
        when(under("MODEL.IDM", "REDUCTION MU3"), "MODEL.IDM.MIXER", "learned", "balanced"),
        when(("MODEL.IDM.SOURCE_BIAS",), "MODEL.IDM.MIXER", "learned"),
        when(("MODEL.IDM.BETA_ALPHA",), "MODEL.IDM.MIXER", "beta"),
    ),
    read_by=_READ_BY,
    conventions=("MODEL.IDM.SOURCE_BIAS",),
    models=("reidbridge.idm.meta_arch",),
)
add_keys(_KEYS)

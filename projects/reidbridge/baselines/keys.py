"""The baselines' config keys. docs/reference.md describes each one."""

from fastreid.config import CfgNode

from reidbridge.config.methods import Keys
from reidbridge.config.rules import POSITIVE, SHARE, under, when

_CLASSIFIER = under("MODEL.HEADS", "CLS_LAYER MARGIN SCALE")


def _add(cfg: CfgNode) -> None:
    # Of SpCL's and Cluster Contrast's memories. The momentum is the share that survives an update.
    cfg.MODEL.LOSSES.CONTRAST = CfgNode({"TEMPERATURE": 0.05, "MOMENTUM": 0.2})
    cfg.MODEL.LOSSES.UCIR = CfgNode({"LESS_FORGET": 5.0, "MARGIN": 0.5, "NEGATIVES": 2})
    # SpCL also clusters at this much more and less than CLUSTER.EPS.
    cfg.CLUSTER.EPS_GAP = 0.02


KEYS = Keys(
    add=_add,
    ranges={
        "MODEL.LOSSES.CONTRAST.TEMPERATURE": POSITIVE,
        "MODEL.LOSSES.CONTRAST.MOMENTUM": SHARE,
        "MODEL.LOSSES.UCIR.NEGATIVES": POSITIVE,
    },
    conditions=(when(("CLUSTER.EPS_GAP",), "CLUSTER.NAME", "SelfPaced"),),
    read_by={
        "ClusterContrastLoss": ("MODEL.LOSSES.CONTRAST.",),
        "HybridMemoryLoss": ("MODEL.LOSSES.CONTRAST.",),
        "ICaRLLoss": _CLASSIFIER,
        "UCIRLoss": ("MODEL.LOSSES.UCIR.", *_CLASSIFIER),
    },
    models=("reidbridge.baselines.icarl",),
)

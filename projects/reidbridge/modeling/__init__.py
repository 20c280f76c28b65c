"""The shared meta-architecture, its classifier, norms and loss heads, and starting weights."""

from reidbridge.modeling import proxies, xbm
from reidbridge.modeling.losses import Labelling, LossHead, Outputs
from reidbridge.modeling.paired import PairedBaseline, build_model

__all__ = ["Labelling", "LossHead", "Outputs", "PairedBaseline", "build_model", "proxies", "xbm"]

"""IDM: An Intermediate Domain Module for Domain Adaptive Person Re-ID (Dai et al., ICCV 2021)."""

from reidbridge.idm import losses
from reidbridge.idm.meta_arch import IDM

__all__ = ["IDM", "losses"]

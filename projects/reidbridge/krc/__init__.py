"""KRC: Lifelong Person Re-Identification via Knowledge Refreshing and Consolidation.

Yu et al., AAAI 2023.
"""

from reidbridge.krc import losses, selection
from reidbridge.krc.pair import ModelPair
from reidbridge.krc.trainer import KRCTrainer

__all__ = ["KRCTrainer", "ModelPair", "losses", "selection"]

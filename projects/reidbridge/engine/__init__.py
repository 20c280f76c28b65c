"""Launching, the training loop, checkpoints and the run folder."""

from reidbridge.engine.trainer import SiteTrainer

__all__ = ["SiteTrainer"]

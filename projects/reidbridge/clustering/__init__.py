"""Pseudo-labels from embeddings, without any N×N array."""

from reidbridge.clustering.labels import JaccardDBSCAN, pseudo_labels

__all__ = ["JaccardDBSCAN", "pseudo_labels"]

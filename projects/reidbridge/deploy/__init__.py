"""From a checkpoint to embeddings, searches and other runtimes."""

from reidbridge.deploy.embedder import Embedder

__all__ = ["Embedder"]

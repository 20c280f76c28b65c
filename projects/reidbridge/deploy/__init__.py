"""From a checkpoint to embeddings, searches and other runtimes."""

"""Pseudo-labels from embeddings, without any N×N array."""

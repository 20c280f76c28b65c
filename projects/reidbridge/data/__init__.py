"""Benchmarks, users' folders and manifests, and the way from files to batches."""

from reidbridge.data import benchmarks, cuhk03, generated

__all__ = ["benchmarks", "cuhk03", "generated"]

"""Removing one person from runs and galleries; docs/lifelong.md describes it."""

"""Launching, the plan of sites, and the training loop."""

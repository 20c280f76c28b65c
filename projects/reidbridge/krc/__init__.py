"""KRC: Lifelong Person Re-Identification via Knowledge Refreshing and Consolidation.

Yu et al., AAAI 2023.
"""
